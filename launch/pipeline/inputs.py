"""What the user gives to `run` or `study`, read and checked before any work starts."""

from dataclasses import dataclass

from ml_collections import ConfigDict

from ...data import folders
from ...data.dataset import Dataset, as_dataset, read_dataset
from ...data.errors import InputError, Problem, log_problems
from ...data.folders import PathLike
from ...data.formats.cad import cad_key, read_cad
from ...data.rendering.bodies import Body, prepare_parts, typical_diameter
from ...data.rendering.poses import scene_files
from ...data.rendering.stage import check_settings
from ...detection_bridge.yolo.training import read_test_set


@dataclass(frozen=True)
class Inputs:
    cad: PathLike | None
    source: Dataset | None
    parts: dict[str, list[Body]]  # empty without `cad`
    diameters: dict[str, float]  # by class
    photos: Dataset
    test: Dataset | None
    problems: tuple[Problem, ...]
    parts_key: str  # of `cad` or `source`
    key: str  # of all


def read_inputs(
    cad: PathLike | None,
    source: PathLike | None,
    real: PathLike | Dataset,
    test: PathLike | None,
    images: PathLike | None,
    config: ConfigDict,
) -> Inputs:
    settings, renders, parts = config.render, None, {}
    size = (settings.size,) * 2
    check_settings(settings.count, size, settings.look, settings.part_px, settings.elevation, settings.most_parts)
    if cad and not source:
        catalogue = read_cad(cad, settings.units).checked()
        parts = prepare_parts(catalogue)
        diameters = {name: round(typical_diameter(bodies), 3) for name, bodies in parts.items()}
        problems, key = catalogue.problems, cad_key(cad)
    elif source and not cad:
        renders = read_dataset(source).labelled()
        diameters, problems, key = dict.fromkeys(renders.classes, 1.0), renders.problems, renders.key
    else:
        raise InputError("Give either --cad, the parts' CAD files, or --source, labelled renders of them.")
    photos = as_dataset(real, images).checked().without_uncorrected().with_classes(list(diameters), for_training=True)
    if cad and config.method == "paired":
        key = folders.key_of(key, list(map(folders.file_digest, scene_files(photos.root))))
    held_out = read_test_set(test, list(diameters), [photos, *filter(None, [renders])], images) if test else None
    problems += photos.problems + (held_out.problems if held_out else ())
    log_problems(problems)
    of_all = folders.key_of(key, photos.key, held_out and held_out.key, len(problems))
    return Inputs(cad, renders, parts, diameters, photos, held_out, problems, key, of_all)
