"""The `translate` stage: a trained translator and the label gate, over a folder."""

import inspect
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from tqdm import tqdm

from ... import translation
from ...data import folders
from ...data.dataset import Dataset, read_dataset, write_sample
from ...data.errors import InputError, log_problems
from ...data.folders import PathLike
from ...data.formats.images import write_image
from ...data.frames import Frame
from ...data.names import name_key
from ...data.paired.regions import Regions
from ...data.processes import read_ahead
from ...data.sample import Sample
from ...data.shards import Shard
from ...detection_bridge.gate import reason_to_reject, reason_to_reject_repainted
from ...detection_bridge.yolo.dataset import write_data_yaml
from .translator_training import make_method

_CHUNK_PIXELS = 32 * 256**2
_AHEAD = 32  # images


class _Loaded(NamedTuple):
    frame: Frame
    render: Sample
    image: np.ndarray  # what the network is shown: the render, or its label map
    regions: Any


def translate(
    model: PathLike,
    source: PathLike | Dataset,
    out: PathLike,
    *,
    gate: bool = True,
    lighting: PathLike | None = None,
    step: int = 0,
    shard: str | None = None,
) -> dict[str, Any]:
    """Translates `source` at full size into a YOLO dataset, and returns what it writes to `gate.json`.

    An image whose labels no longer fit falls back to its render. Its translation goes to `rejected/`, to be looked at.

    Args:
        lighting: a photo whose light a paired translator gives every image, in place of that of its training photos.
        step: the checkpoint to use, if not the newest.
        shard: `I/N` translates every Nth image into a folder of its own in `out`.
    """
    model, part = Path(model), Shard.parse(shard)
    stamp, out = folders.read_stamp(model), part.folder(Path(out))
    saved = [
        folders.file_digest(f)
        for f in sorted(model.glob(f"checkpoints/{step or '*[0-9]'}/translator/**/*"))
        if f.is_file()
    ]
    if "identity" not in stamp or not saved:
        which = f"checkpoint of step {step}" if step else "trained translator"
        raise InputError(f"{model} holds no {which}. Give the --workdir of `cad2real train`.")
    renders = (source if isinstance(source, Dataset) else read_dataset(source, shard=part)).checked()
    identity, regions = stamp["identity"], Regions(**stamp["regions"]) if "regions" in stamp else None
    _check_regions(regions, renders)
    light = _light(lighting, regions) if lighting else None
    rules = gate and folders.file_digest(Path(inspect.getfile(reason_to_reject)))  # its thresholds are in its source
    key = folders.key_of(identity, saved, renders.key, rules, *([light.digest] if light else []))
    if not folders.is_fresh(out, key):
        with folders.staged(out, "translations", key, inputs=[renders.root]) as partial:
            method = make_method(
                identity["method"], identity["model"] | stamp.get("fitted", {}), regions.kinds if regions else 0
            )
            translator = translation.Translator.load(method, model, step, stamp.get("frame", ()))
            if light:
                translator.use(translation.lit_like(method.generator, translator.weights, light.load().image))
            reasons = _translate_all(translator, regions, renders, partial, gate)
            rejected = [{"path": f"images/{name}.png", "reason": reason} for name, reason in reasons.items() if reason]
            unchecked = sum(not (gate and frame.labelled) for frame in renders.frames)
            verdict = {"kept": len(reasons) - len(rejected), "unchecked": unchecked, "rejected": rejected}
            folders.write_json(partial / "gate.json", verdict)
            write_data_yaml(partial, [frame.name for frame in renders.frames if frame.labelled], renders.classes)
    log_problems(renders.problems)
    return folders.read_json(out / "gate.json")


def _check_regions(regions: Regions | None, renders: Dataset) -> None:
    if not regions or regions.palette:
        return
    if bare := [frame.path for frame in renders.frames if not frame.mask_path]:
        raise InputError(
            f"This translator learnt from renders with masks, but {bare[0]} has none. Use `cad2real render`."
        )
    known = set(map(name_key, regions.classes))
    if strange := {name for frame in renders.frames for name in frame.names if name_key(name) not in known}:
        raise InputError(
            f"{renders.root} shows {sorted(strange)}, but the translator knows {regions.classes}. Train it anew."
        )


def _light(photo: PathLike, regions: Regions | None) -> Frame:
    if not regions:
        raise InputError("--lighting needs a paired translator, such as one trained with --config=pix2pixhd.")
    first, *others = read_dataset(photo, labels=False).frames
    if others:
        raise InputError(f"--lighting takes one photo, but {photo} holds {len(others) + 1}.")
    return first


def _translate_all(
    translator: "translation.Translator", regions: Regions | None, renders: Dataset, out: Path, gate: bool
) -> dict[str, str | None]:
    """While the network works on one chunk, threads decode the next, and judge and encode the last."""

    judge = reason_to_reject_repainted if regions else reason_to_reject

    def load(frame: Frame) -> _Loaded:
        render = frame.load()
        return _Loaded(frame, render, *(regions.of_source(render) if regions else (render.image, None)))

    def run(chunk: list[_Loaded]) -> Iterator[tuple[_Loaded, np.ndarray]]:
        seeds = [zlib.crc32(item.frame.name.encode()) for item in chunk]
        return zip(
            chunk, translator([item.image for item in chunk], seeds, [item.regions for item in chunk]), strict=True
        )

    def finish(job: tuple[_Loaded, np.ndarray]) -> tuple[str, str | None]:
        (frame, render, *_), image = job
        reason = judge(render, image) if gate and frame.labelled else None
        if reason:
            write_image(out / "rejected" / f"{frame.name}.jpg", image)
        kept = render if reason else replace(render, image=image)
        write_sample(out, frame.name, kept, renders.classes if frame.labelled else None)
        return frame.name, reason

    frames = sorted(renders.frames, key=lambda frame: frame.size)  # so that batches are full
    depth = max(min(_AHEAD, _CHUNK_PIXELS // math.prod(frames[-1].size)), joblib.cpu_count())
    translated = itertools.chain.from_iterable(map(run, _chunks(read_ahead(load, frames, depth))))
    return dict(sorted(tqdm(read_ahead(finish, translated, depth), "Translating", len(frames), unit="image")))


def _chunks(items: Iterable[_Loaded]) -> Iterator[list[_Loaded]]:
    chunk: list[_Loaded] = []
    for item in items:
        chunk.append(item)
        if sum(max(math.prod(other.frame.size), 128**2) for other in chunk) >= _CHUNK_PIXELS:
            yield chunk
            chunk = []
    if chunk:
        yield chunk
