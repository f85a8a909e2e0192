"""The `train` stage, which joins folders of images to the JAX core."""

import contextlib
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from ... import translation
from ...data import folders
from ...data.dataset import Dataset, as_dataset
from ...data.errors import InputError, log_problems
from ...data.folders import PathLike
from ...data.paired.corrections import Corrections, read_lens
from ...data.paired.pairs import Pair, Pairing, pair_up
from ...data.paired.regions import Regions, choose_regions
from ...data.shards import Shard
from ..recipes import load_config
from ..runtime import configure_jax, training_devices

_TRAINER_FIELDS = ("batch_size", "crop", "learning_rate", "average_decay", "pool_size", "seed")
_PAIRED_FIELDS = ("mirror", "rotation", "colours", "label_maps", "held_out")
_ENCODED_PHOTOS = 256  # that the codes are taken from
log = logging.getLogger(__name__)


def make_method(name: str, model: Mapping[str, Any], kinds: int, compute: str = "auto") -> Any:
    configure_jax()
    settings = {**model, "kinds": kinds} if name == "paired" else model
    return translation.build_method(name, settings, translation.choose_compute(compute))


def make_trainer(config: ConfigDict, kinds: int = 4) -> "translation.Trainer":
    """`kinds` matters to a paired method alone. The default gives the three features of pix2pixHD's own encoder."""
    method = make_method(config.method, config.model.to_dict(), kinds, config.compute)
    fields = (*_TRAINER_FIELDS, "steps", "flat_share", "micro_batch")
    return translation.Trainer(method, **{name: config[name] for name in fields})


def identity_of(config: ConfigDict, source: Dataset, real: Dataset) -> dict[str, Any]:
    """What must stay the same for a run to be resumed. Its length and its logging may change."""
    settings = {name: config[name] for name in ("method", *_TRAINER_FIELDS)}
    settings |= {name: config.paired[name] for name in _PAIRED_FIELDS if config.method == "paired"}
    settings |= {"flat_share": config.flat_share} if config.flat_share != 0.5 else {}  # format 1 leaves out a half
    return settings | {"model": config.model.to_dict(), "source": source.key, "real": real.key}


def train(
    source: PathLike | Dataset,
    real: PathLike | Dataset,
    workdir: PathLike,
    config: ConfigDict | str = "default",
    *,
    coordinator: str | None = None,
    process: str | None = None,
) -> Path:
    """Trains a translator from the images of `source` to the look of `real`, or goes on from its last checkpoint.

    On several nodes, each calls it with the first one's `HOST:PORT` as `coordinator`, and its own `I/N` as `process`.
    They share `workdir`. The first alone reads the inputs, and writes.
    """
    config, workdir, shard = load_config(config), Path(workdir), Shard.parse(process, "process")
    configure_jax()
    if shard.total > 1:
        if ":" not in (coordinator or ""):
            raise InputError("--process needs --coordinator=HOST:PORT, where process 0 is to listen.")
        translation.join_cluster(str(coordinator), *shard)
    devices = training_devices(config)
    with contextlib.ExitStack() as held:
        with _waiting_for_the_first():
            held_out = [] if shard.number else _prepare(as_dataset(source), as_dataset(real), workdir, config, held)
        from ...data import (
            builders,
            pipeline,  # TFDS and Grain take seconds to import
        )

        stamp = folders.read_stamp(workdir)
        domains = {name: builders.open_records(workdir / folder) for name, folder in stamp["records"].items()}
        paired, regions = config.get("paired"), Regions(**stamp.get("regions", {}))
        augmentation = paired and pipeline.Augmentation(paired.mirror, paired.rotation)
        batches = pipeline.Pipeline(domains, config.crop, config.batch_size, config.seed, shard, augmentation)
        config.model.update(stamp.get("fitted", {}))
        trainer = make_trainer(config, regions.kinds)
        review = _paired_review(trainer, batches.batches_from, held_out, stamp, paired) if paired else None
        cadence = config.checkpoint_every, config.log_every, config.keep_checkpoints
        translation.fit(trainer, batches.batches_from, workdir, *cadence, review, devices)
    return workdir


@contextlib.contextmanager
def _waiting_for_the_first() -> Iterator[None]:
    """Lets no process go on until all are through, and ends them all if one fails."""
    translation.on_any_process(False)  # the first contact has a short timeout
    try:
        yield
    except Exception:
        translation.on_any_process(True)
        raise
    if translation.on_any_process(False):
        raise translation.TrainingError("Process 0 could not prepare the data. Its output says why.")


def _prepare(
    renders: Dataset, photos: Dataset, workdir: Path, config: ConfigDict, held: contextlib.ExitStack
) -> list[Pair]:
    """Takes hold of `workdir`, builds the records and notes them in its stamp. Returns the pairs that are held out."""
    identity = identity_of(config, renders.checked(), photos.checked())
    pairs, lonely = _training_pairs(renders, photos, config) if config.method == "paired" else ([], [])
    stamp = held.enter_context(folders.work_folder(workdir, "translator", inputs=[renders.root, photos.root]))
    if any((workdir / "checkpoints").glob("[0-9]*")) and stamp["identity"] != identity:
        changed = [name for name in stamp["identity"] | identity if stamp["identity"].get(name) != identity.get(name)]
        raise InputError(
            f"{workdir} holds a translator trained with another {' and '.join(changed)}, which is left as it is. "
            "Use a new --workdir, or the earlier inputs and settings to resume it."
        )
    log_problems([*renders.problems, *photos.problems, *lonely])
    from ...data import builders

    facts: dict[str, Any] = {}
    place = config.crop, workdir / "tfds"
    if pairs:
        count = min(config.paired.held_out, len(pairs) // 5)
        held_out = set(range(len(pairs))[len(pairs) // (2 * count) :: len(pairs) // count][:count] if count else ())
        regions = choose_regions(renders, photos, config.paired.colours, config.paired.label_maps)
        used = [pair for number, pair in enumerate(pairs) if number not in held_out]
        domains = {
            "pairs": builders.PairedDomain(used, regions, translation.INSTANCES, folders.key_of(identity), *place)
        }
        facts = {"regions": regions._asdict(), "frame": () if config.crop else pairs[0][1].size[::-1]}
        facts["fitted"] = _fitted(config, config.crop or min(pairs[0][1].size))
        if regions.classes and _are_grey(renders):  # then only the codes tell the generator a part's class
            facts["fitted"]["code_noise"] = 0.0
        pairs = [pairs[number] for number in sorted(held_out)]
    else:
        domains = {
            "source": builders.CadDomain(renders.frames, renders.key, *place),
            "real": builders.RealDomain(photos.frames, photos.key, *place),
        }
    records = {
        name: builders.prepare(domain).relative_to(workdir.resolve()).as_posix() for name, domain in domains.items()
    }
    folders.write_stamp(workdir, "translator", identity=identity, records=records, **facts)
    return pairs


def _are_grey(renders: Dataset) -> bool:
    return all(np.ptp(frame.load().image, axis=2).max() < 8 for frame in renders.spread(8))


def _fitted(config: ConfigDict, side: int) -> dict[str, float]:
    """Fewer downsamplings, where the images are too small for them: a norm over one pixel lets nothing through."""
    most = max(int(math.log2(side)) - 1 - bool(config.model.enhancer_blocks), 0)
    if config.model.downsamplings <= most:
        return {}
    log.info("Images of %d px leave room for %d downsamplings, not %d.", side, most, config.model.downsamplings)
    return {"downsamplings": most}


def _training_pairs(renders: Dataset, photos: Dataset, config: ConfigDict) -> Pairing:
    """With label maps, each photo is its own partner."""
    from .scoring import check_sizes

    pairing = (
        Pairing([(frame, frame) for frame in photos.frames], [])
        if config.paired.label_maps
        else pair_up(renders, photos)
    )
    frames = [photo for _, photo in pairing.pairs]
    check_sizes(frames, ["cwssim"])
    if config.paired.camera:
        read_lens(config.paired.camera)
    if not config.crop and (odd := [frame for frame in frames if frame.size != frames[0].size]):
        raise InputError(
            f"{odd[0].path} is {odd[0].size} and {frames[0].path} is {frames[0].size}, but whole frames must have "
            "one size. To train on squares of them, set --config.crop."
        )
    return pairing


def _paired_review(
    trainer: "translation.Trainer",
    batches_from: Callable[[int], Iterator[Any]],
    held_out: Sequence[Pair],
    stamp: Mapping[str, Any],
    settings: ConfigDict,
) -> Callable[[Any], tuple[Any, dict[str, float]]]:
    """At each checkpoint, clusters the codes, and then scores pairs that neither the networks nor the codes saw."""
    from .scoring import compare, with_objects

    generator: Any = trainer.method.generator
    regions, translator = Regions(**stamp["regions"]), translation.Translator(generator, {}, frame=stamp["frame"])
    corrections = Corrections(
        settings.equalise, settings.match_colours, read_lens(settings.camera) if settings.camera else None
    )

    def translated(seed: int, pair: Pair) -> Any:
        photo = with_objects(pair)
        image, layers = regions.of_pair(pair[0], photo)
        return corrections(translator([image], [seed], [layers])[0], photo)

    def review(weights: Any) -> tuple[Any, dict[str, float]]:
        batches = itertools.islice(batches_from(0), min(-(-_ENCODED_PHOTOS // trainer.batch_size), trainer.steps))
        translator.use(weights := translation.with_codes(generator, weights, batches))
        scores = compare(itertools.starmap(translated, enumerate(held_out)), ["cwssim"])
        return weights, {f"{name}/{key}": value for name, row in scores.items() for key, value in row.items()}

    return review
