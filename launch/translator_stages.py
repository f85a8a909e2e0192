"""The `train` and `translate` stages, which join folders of images to the JAX core."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from .. import translation
from ..data import folders
from ..data.dataset import Dataset, read_dataset, write_sample
from ..data.errors import InputError
from ..data.folders import PathLike
from ..data.frames import Frame
from ..data.images import write_image
from ..data.sample import Sample
from ..detection_bridge.gate import reason_to_reject
from ..detection_bridge.yolo_dataset import write_data_yaml
from .recipes import load_config
from .runtime import configure_jax

_TRAINER_FIELDS = ("batch_size", "crop", "learning_rate", "average_decay", "pool_size", "seed")
_CHUNK_PIXELS = 32 * 256**2
log = logging.getLogger(__name__)


def make_trainer(config: ConfigDict) -> "translation.Trainer":
    configure_jax()
    method = translation.build_method(config.method, config.model.to_dict(), translation.choose_compute(config.compute))
    return translation.Trainer(method, config.steps, **{name: config[name] for name in _TRAINER_FIELDS})


def check_batch(config: ConfigDict) -> None:
    configure_jax()
    translation.check_divides(config.batch_size)


def identity_of(config: ConfigDict, source: Dataset, real: Dataset) -> dict[str, Any]:
    """What must stay the same for a run to be resumed. Its length and its logging may change."""
    settings = {name: config[name] for name in ("method", *_TRAINER_FIELDS)}
    return settings | {"model": config.model.to_dict(), "source": source.key, "real": real.key}


def train(source: PathLike, real: PathLike, workdir: PathLike, config: ConfigDict | str = "default") -> Path:
    """Trains a translator from the images of `source` to the look of `real`, or goes on from its last checkpoint."""
    config, workdir = load_config(config), Path(workdir)
    renders, photos = read_dataset(source).checked(), read_dataset(real).checked()
    identity = identity_of(config, renders, photos)
    check_batch(config)
    with folders.work_folder(workdir, "translator", inputs=[source, real]) as stamp:
        from ..data import builders, pipeline  # TFDS and Grain take seconds to import

        if any((workdir / "checkpoints").glob("[0-9]*")) and stamp["identity"] != identity:
            changed = [name for name in identity if stamp["identity"].get(name) != identity[name]]
            raise InputError(
                f"{workdir} holds a translator trained with another {' and '.join(changed)}, which is left as it is. "
                "Use a new --workdir, or the earlier inputs and settings to resume it."
            )
        folders.write_stamp(workdir, "translator", identity=identity)
        for problem in (*renders.problems, *photos.problems):
            log.warning("%s", problem)
        domains = {
            "source": builders.prepare(builders.CadDomain(renders, config.crop, workdir / "tfds")),
            "real": builders.prepare(builders.RealDomain(photos, config.crop, workdir / "tfds")),
        }
        batches = pipeline.Pipeline(domains, config.crop, config.batch_size, config.seed)
        translation.fit(make_trainer(config), batches.batches_from, workdir, config.checkpoint_every, config.log_every)
    return workdir


def translate(model: PathLike, source: PathLike, out: PathLike, *, gate: bool = True) -> dict[str, Any]:
    """Translates `source` at full size into a YOLO dataset, and returns what it writes to `gate.json`.

    An image whose labels no longer fit falls back to its render. Its translation goes to `rejected/`, to be looked at.
    """
    model, out = Path(model), Path(out)
    identity = folders.read_stamp(model).get("identity")
    saved = [folders.file_digest(f) for f in sorted(model.glob("checkpoints/*[0-9]/translator/**/*")) if f.is_file()]
    if not identity or not saved:
        raise InputError(f"{model} holds no trained translator. Give the --workdir of `cad2real train`.")
    renders = read_dataset(source).checked()
    key = folders.key_of(identity, saved, renders.key, gate)
    if not folders.is_fresh(out, key):
        with folders.staged(out, "translations", key, inputs=[source]) as partial:
            configure_jax()
            method = translation.build_method(identity["method"], identity["model"], translation.choose_compute())
            reasons = _translate_all(translation.Translator.load(method, model), renders, partial, gate)
            rejected = [{"path": f"images/{name}.png", "reason": reason} for name, reason in reasons.items() if reason]
            unchecked = sum(not (gate and frame.labelled) for frame in renders.frames)
            verdict = {"kept": len(reasons) - len(rejected), "unchecked": unchecked, "rejected": rejected}
            folders.write_json(partial / "gate.json", verdict)
            write_data_yaml(partial, [frame.name for frame in renders.frames if frame.labelled], renders.classes)
    for problem in renders.problems:
        log.warning("%s", problem)
    return folders.read_json(out / "gate.json")


def _translate_all(
    translator: "translation.Translator", renders: Dataset, out: Path, gate: bool
) -> dict[str, str | None]:
    """While the network works on one chunk, threads decode the next, and judge and encode the last."""

    def finish(frame: Frame, render: Sample, image: np.ndarray) -> str | None:
        reason = reason_to_reject(render, image) if gate and frame.labelled else None
        if reason:
            write_image(out / "rejected" / f"{frame.name}.jpg", image)
        write_sample(
            out,
            frame.name,
            render if reason else replace(render, image=image),
            renders.classes if frame.labelled else None,
        )
        return reason

    chunks = list(_chunks(renders.frames))
    reasons: dict[str, str | None] = {}
    with (
        ThreadPoolExecutor(joblib.cpu_count()) as pool,
        tqdm(total=len(renders.frames), desc="Translating", unit="image") as progress,
    ):
        loading = pool.map(Frame.load, chunks[0])
        finishing: dict[str, Future[str | None]] = {}
        for chunk, following in zip(chunks, [*chunks[1:], []], strict=True):
            samples, loading = list(loading), pool.map(Frame.load, following)
            images = translator([s.image for s in samples], [zlib.crc32(frame.name.encode()) for frame in chunk])
            reasons |= {name: future.result() for name, future in finishing.items()}
            finishing = {job[0].name: pool.submit(finish, *job) for job in zip(chunk, samples, images, strict=True)}
            progress.update(len(chunk))
        return reasons | {name: future.result() for name, future in finishing.items()}


def _chunks(frames: Sequence[Frame]) -> Iterator[list[Frame]]:
    chunk: list[Frame] = []
    for frame in frames:
        chunk.append(frame)
        if sum(max(f.size[0] * f.size[1], 128**2) for f in chunk) >= _CHUNK_PIXELS:
            yield chunk
            chunk = []
    if chunk:
        yield chunk
