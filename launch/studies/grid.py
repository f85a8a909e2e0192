"""`study`: a grid of arms and seeds, in which every detector gets the same updates.

Each cell of the grid is a job that leaves one file of results, so jobs can run anywhere and in any order. Whichever
finishes last writes the report.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import filelock
from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import Dataset, read_dataset
from ...data.errors import InputError
from ...data.folders import PathLike
from ...data.hub import NoWeights
from ...data.shards import Shard
from ...detection_bridge.evaluation import evaluate, resampled_map50
from ...detection_bridge.yolo.pretrained import weights_key
from ...detection_bridge.yolo.training import find_all, read_test_set
from ...translation.journal import read_metrics
from ..pipeline.chain import check_config, run
from ..pipeline.inputs import Inputs, read_inputs
from ..pipeline.stages import Clock, Source, Stages
from ..recipes import flattened, load_config, may_download
from ..reports.study_report import summarise, write_study_report
from ..stages.scoring import ON_SETS, score
from .materials import Materials

_SOURCES = ("real", "plain", "randomized", "translated", "composited", "composited_plain")
log = logging.getLogger(__name__)


class _Job(NamedTuple):
    seed: int
    group: str  # of `config.study`: arms, runs or translators
    name: str


def study(
    config: ConfigDict | str,
    *,
    cad: PathLike,
    real: PathLike,
    test: PathLike,
    workdir: PathLike,
    val: PathLike | None = None,
    others: Mapping[str, PathLike] | None = None,
    shard: str | None = None,
) -> dict[str, Any]:
    """Leaves `results.json` and `report.html` in `workdir`, and returns the results. It resumes.

    Args:
        real: the training photos, with their labels. Arms that are to have none are not shown them.
        val: more labelled photos to score on. With them, the training photos are scored too.
        others: by name, folders in which other tools have put their translations of the first seed's `renders`.
        shard: `I/N` does every Nth job. Until all are done, the results are only `{"waiting": jobs}`.
    """
    config, workdir, part = load_config(config), Path(workdir), Shard.parse(shard)
    jobs = _jobs(config)
    stamp = folders.check_output(workdir, "study", [cad, real, test, val])
    inputs = read_inputs(cad, None, real, test, None, config)
    splits = {"test": inputs.test}
    if val:
        splits |= {
            "val": read_test_set(val, list(inputs.diameters), [inputs.photos], None),
            "train": inputs.photos.labelled(),
        }
    theirs = {name: read_dataset(folder, labels=False) for name, folder in (others or {}).items()}
    _check_supply(config, inputs.photos, theirs)
    check_config(config)
    if not stamp:
        workdir.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(workdir / ".lock"):
            folders.write_stamp(workdir, "study")
    grid = _Grid(config, inputs, workdir, {name: data for name, data in splits.items() if data})
    for job in jobs[part.number :: part.total]:
        if not grid.result_file(job).exists():
            log.info("Seed %d: %s", job.seed, job.name)
            folders.write_json(grid.result_file(job), grid.do(job))
    if waiting := sum(not grid.result_file(job).exists() for job in jobs):
        return {"waiting": waiting}
    done = [job._asdict() | folders.read_json(grid.result_file(job)) for job in jobs]
    with filelock.FileLock(workdir / ".lock"):
        for name, images in theirs.items():
            row = _image_scores(images, grid.data(jobs[0].seed))
            done.append({"seed": jobs[0].seed, "group": "translators", "name": name, **row})
        results = summarise(config, done) | {"updates": grid.updates, "problems": list(map(str, inputs.problems))}
        write_study_report(workdir, results)
        folders.write_json(workdir / "results.json", results)
    return results


def _jobs(config: ConfigDict) -> list[_Job]:
    if "study" not in config or not config.detector.updates:
        raise InputError("A study's config needs a `study` section and `detector.updates`. See docs/studies.md.")
    grid = config.study
    for arm, uses in grid.arms.items():
        if not uses or any(use.partition("@")[0] not in _SOURCES for use in uses):
            raise InputError(f"The study's arm {arm} uses {list(uses)}, but its sources must be among {_SOURCES}.")
    jobs = [
        _Job(s, group, name) for s in grid.seeds for group in ("translators", "runs", "arms") for name in grid[group]
    ]
    if not jobs:
        raise InputError("The study has no seeds, or no arms.")
    return jobs


def _check_supply(config: ConfigDict, photos: Dataset, others: Mapping[str, Dataset]) -> None:
    if taken := others.keys() & config.study.translators.keys():
        raise InputError(f"The study has a translator named {min(taken)} already. Give yours another name in --others.")
    for arm, counts in config.study.arms.items():
        for use, count in counts.items():
            supply = len(photos.labelled().frames) if use == "real" else config.render.count
            if count > supply:
                raise InputError(f"The study's arm {arm} wants {count} {use} images, but there are {supply}.")


class _Grid:
    def __init__(self, config: ConfigDict, inputs: Inputs, workdir: Path, splits: Mapping[str, Dataset]) -> None:
        self.config, self.inputs, self.workdir, self.splits = config, inputs, workdir, splits
        self.updates = config.detector.updates + (config.rounds - 1) * config.early_updates
        shared = config.to_dict() | {"study": [config.study.gate, config.study.labels_steer]}
        self._key = folders.key_of(
            inputs.key, shared, weights_key(config.detector.weights), [s.key for s in splits.values()]
        )

    def result_file(self, job: _Job) -> Path:
        """Its name changes with all that the result depends on, and not with the other jobs."""
        (self.workdir / "jobs").mkdir(exist_ok=True)
        return self.workdir / "jobs" / f"{folders.key_of(self._key, job, self._settings(job))}.json"

    def _settings(self, job: _Job) -> Any:
        return self.config.study.to_dict()[job.group][job.name]

    def data(self, seed: int, labels: bool = False, clock: Clock | None = None) -> Materials:
        labels = labels or self.config.study.labels_steer
        inputs = self.inputs if labels else replace(self.inputs, photos=self.inputs.photos.keeping_labels(0))
        folder = self.workdir / f"seed-{seed}" / ("labelled" if labels else "unlabelled")
        return Materials(Stages(load_config(self.config, {"seed": seed}), inputs, clock or Clock()), folder)

    def do(self, job: _Job) -> dict[str, Any]:
        settings, clock = self._settings(job), Clock()
        folder = self.workdir / f"seed-{job.seed}" / f"{job.group}-{quote(job.name, safe='+@')}"
        if job.group == "runs":
            photos, config = self.inputs.photos.keeping_labels(settings), load_config(self.config, {"seed": job.seed})
            config = ConfigDict({name: value for name, value in config.items() if name != "study"})
            seconds = run(cad=self.inputs.cad, real=photos, workdir=folder, config=config)["seconds"]
            return self._accuracy(folder / "detector.pt") | {"seconds": seconds}
        data = self.data(job.seed, labels=job.group == "arms" and "real" in settings, clock=clock)
        if job.group == "translators":
            translator = data.translator(load_config(data.stages.config, flattened(ConfigDict(settings))))
            translated = data.translate(
                translator, folder.name, data.renders().thinned(self.config.scored_images), gate=False
            )
            return _image_scores(translated, data) | {"seconds": clock.seconds}
        made = {use: self._images(data, use) for use in sorted(settings, key="real".__eq__)}  # the first gives `val`
        mixed = {use: images.thinned(settings[use]) if settings[use] else images for use, (images, _) in made.items()}
        sizes = {use: len(images.frames) for use, images in mixed.items()}
        # Each source gets its images' share of the batches, however many tiles they are cut into.
        sources = [
            Source(mixed[use], size / sum(sizes.values()) if len(sizes) > 1 else 0) for use, size in sizes.items()
        ]
        model = data.stages.detector(sources, folder, data.zoom, updates=self.updates)
        facts = {name: fact for _, known in made.values() for name, fact in known.items()}
        return self._accuracy(model) | facts | {"images": sizes, "seconds": clock.seconds}

    def _images(self, data: Materials, use: str) -> tuple[Dataset, dict[str, Any]]:
        """A source's images and, if a translator made them, its step and its held-out scores."""
        name, _, step = use.partition("@")
        if name == "real":
            return data.photos.where(lambda frame: frame.labelled), {}
        if name == "composited_plain":
            return data.composite(data.renders(), name), {}
        if name in ("plain", "randomized"):
            return data.renders(name), {}
        translator = data.translator(data.stages.config)
        images = data.translate(translator, f"translated{step}", gate=self.config.study.gate, step=int(step or 0))
        facts = {
            "curve": [row for row in read_metrics(translator) if "cwssim/mean" in row],
            "step": int(step or data.stages.config.steps),
        }
        return data.composite(images, f"composited{step}") if name == "composited" else images, facts

    def _accuracy(self, model: Path) -> dict[str, Any]:
        found = {name: find_all(model, split) for name, split in self.splits.items()}
        scores = {name: evaluate(found[name], split.frames) for name, split in self.splits.items()}
        return {
            "splits": scores,
            "resampled": resampled_map50(found["test"], self.splits["test"].frames).tolist(),
            "started_from": folders.read_json(model.with_name("results.json"))["started_from"],
        }


def _image_scores(translated: Dataset, data: Materials) -> dict[str, Any]:
    """SSIM and PSNR of each translation against its own render; FID and KID of them all against the photos."""
    count = data.stages.config.scored_images
    pairs = score(translated, data.renders(), metrics=("ssim", "psnr"))
    scores = {name: pairs[name]["mean"] for name in ("ssim", "psnr")}
    try:
        sets = score(
            translated.thinned(count),
            data.photos.thinned(count),
            metrics=ON_SETS,
            download=may_download(data.stages.config),
        )
    except NoWeights as error:
        log.info("Going on without FID and KID. %s", error)
        return {"scores": scores}
    return {"scores": scores | {name: sets[name] for name in ON_SETS}}
