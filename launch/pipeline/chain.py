"""`run`: every stage in turn, from CAD files and photos to a detector and its report."""

import logging
import shutil
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import Dataset
from ...data.errors import InputError
from ...data.folders import PathLike
from ...detection_bridge.yolo.dataset import masks_key
from ...detection_bridge.yolo.pretrained import weights_key
from ...detection_bridge.yolo.process import require_ultralytics, start_worker
from ...detection_bridge.yolo.training import put_detector
from ..recipes import load_config
from ..reports.run_report import write_report
from ..runtime import training_devices
from . import history
from .arms import Trained, untrained_arms
from .inputs import read_inputs
from .paired import paired_chain
from .results import assessment_of, previous_of, results_of
from .stages import Clock, Stages
from .teaching import Taught
from .unpaired import unpaired_chain, update_chain

_OUTPUTS = ("detector.pt", "dataset/data.yaml", "report.html", "results.json")
_PREVIOUS = "detector-previous.pt"
log = logging.getLogger(__name__)


def run(
    *,
    real: PathLike | Dataset,
    workdir: PathLike,
    cad: PathLike | None = None,
    source: PathLike | None = None,
    test: PathLike | None = None,
    images: PathLike | None = None,
    config: ConfigDict | str = "default",
    notice: str = "",
) -> dict[str, Any]:
    """Leaves `detector.pt`, `dataset/`, `report.html` and `results.json` in `workdir`, and returns the results.

    Called again, it repeats only the stages that are unfinished or whose inputs changed, and if only some photos
    or labels have changed, it updates the detector. `source` gives labelled renders in place of `cad`. `test` photos
    are only ever scored. `images` has the pictures if `real` or `test` has labels alone. `notice` is shown at the top
    of the report.
    """
    config, workdir = load_config(config), Path(workdir)
    given = [cad, source, real.root if isinstance(real, Dataset) else real, test, images]
    folders.check_output(workdir, "run", given)
    inputs = read_inputs(cad, source, real, test, images, config)
    require_ultralytics()
    if config.detector.outlines and inputs.source:
        masks_key([inputs.source])  # refused now, and not in the last round
    key = folders.key_of(inputs.key, config.to_dict(), weights_key(config.detector.weights), notice)
    with folders.work_folder(workdir, "run", given) as stamp:
        if stamp.get("finished") != key or not all((workdir / name).exists() for name in _OUTPUTS):
            folders.check_replaceable(workdir / "dataset", "dataset")
            check_config(config)
            folders.write_stamp(workdir, "run")
            stages, now = Stages(config, inputs, Clock(workdir / ".seconds.json")), history.Given.of(inputs, config)
            last = history.last_run(workdir) or now
            if changes := list(now.changes(last)):
                log.info("Changed since the last run here: %s.", "; ".join(changes))
            trained, taught = _train(stages, workdir, now)
            _publish(trained.rounds[-1], workdir)
            assessment = assessment_of(stages, workdir / "detector.pt")
            previous = previous_of(stages, workdir / _PREVIOUS, assessment if now.keeps_photos_of(last) else None)
            results = results_of(stages, trained, taught, assessment, workdir)
            results |= {"notice": notice, "changes": changes, "previous": previous}
            write_report(workdir, results, inputs.photos, assessment)
            folders.write_json(workdir / "results.json", results)
            history.note_run(workdir, now)
            folders.write_stamp(workdir, "run", finished=key)
    return folders.read_json(workdir / "results.json")


def _train(stages: Stages, workdir: Path, given: history.Given) -> tuple[Trained, Taught | None]:
    """A whole chain or, if only some of the photos have changed since one, an update of it."""
    if base := history.base_to_update(workdir, given, set(untrained_arms(stages)), stages.config.updating.share):
        return update_chain(stages, workdir, base)
    history.note_base(workdir, None)
    if stages.config.method == "paired":
        return paired_chain(stages, workdir), None
    trained, taught = unpaired_chain(stages, workdir)
    history.note_base(workdir, history.Base.of(given, trained, workdir))
    return trained, taught


def check_config(config: ConfigDict) -> None:
    """What would stop a later stage, asked before any work is done."""
    if (
        config.method == "paired"
        and config.paired.label_maps
        and any("composited" in uses for uses in config.arms.values())
    ):
        raise InputError("Label maps give no pairs to composite with. Use `train` and `translate`, or other arms.")
    training_devices(config)
    with start_worker() as worker:
        worker.call("check", settings=config.detector.train.to_dict(), outlines=config.detector.outlines)


def _publish(chosen: Path, workdir: Path) -> None:
    key = folders.read_stamp(chosen / "dataset")["key"]
    if not folders.is_fresh(workdir / "dataset", key):
        with folders.staged(workdir / "dataset", "dataset", key) as partial:
            ours_alone = shutil.ignore_patterns(".*", "*.cache")  # Ultralytics' caches hold absolute paths
            shutil.copytree(chosen / "dataset", partial, ignore=ours_alone, dirs_exist_ok=True)
    put_detector(chosen / "detector.pt", workdir / "detector.pt", earlier=workdir / _PREVIOUS)
