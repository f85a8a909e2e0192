"""`run`: every stage in turn, from CAD files and photos to a detector and its report."""

import shutil
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import Dataset
from ...data.errors import InputError
from ...data.folders import PathLike
from ...detection_bridge.yolo.pretrained import weights_key
from ...detection_bridge.yolo.process import require_ultralytics, start_worker
from ...detection_bridge.yolo.training import put_detector
from ..recipes import load_config
from ..reports.run_report import write_report
from ..runtime import training_devices
from .inputs import read_inputs
from .paired import paired_chain
from .results import assessment_of, results_of
from .stages import Clock, Stages
from .unpaired import unpaired_chain

_OUTPUTS = ("detector.pt", "dataset/data.yaml", "report.html", "results.json")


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

    Called again, it repeats only the stages that are unfinished or whose inputs changed. `source` gives labelled
    renders in place of `cad`. `test` photos are only ever scored. `images` has the pictures if `real` or `test` has
    labels alone. `notice` is shown at the top of the report.
    """
    config, workdir = load_config(config), Path(workdir)
    given = [cad, source, real.root if isinstance(real, Dataset) else real, test, images]
    folders.check_output(workdir, "run", given)
    inputs = read_inputs(cad, source, real, test, images, config)
    require_ultralytics()
    key = folders.key_of(inputs.key, config.to_dict(), weights_key(config.detector.weights), notice)
    with folders.work_folder(workdir, "run", given) as stamp:
        if stamp.get("finished") != key or not all((workdir / name).exists() for name in _OUTPUTS):
            folders.check_replaceable(workdir / "dataset", "dataset")
            check_config(config)
            folders.write_stamp(workdir, "run")
            stages = Stages(config, inputs, Clock(workdir / ".seconds.json"))
            paired = config.method == "paired"
            trained, taught = (paired_chain(stages, workdir), None) if paired else unpaired_chain(stages, workdir)
            _publish(trained.rounds[-1], workdir)
            assessment = assessment_of(stages, workdir / "detector.pt")
            results = results_of(stages, trained, taught, assessment, workdir) | {"notice": notice}
            write_report(workdir, results, inputs.photos, assessment)
            folders.write_json(workdir / "results.json", results)
            folders.write_stamp(workdir, "run", finished=key)
    return folders.read_json(workdir / "results.json")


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
    put_detector(chosen / "detector.pt", workdir / "detector.pt")
