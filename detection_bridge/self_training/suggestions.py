"""A detector's boxes on the unlabelled photos, written for a person to correct, and the photos to begin with."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from lxml import etree
from lxml.builder import E

from ...data.dataset import Dataset
from ...data.folders import file_digest, is_fresh, key_of, read_json, staged, write_json
from ...data.formats.labels import seal_of
from ...data.frames import Frame
from ..evaluation import Detections
from .prelabelling import ask
from .verdicts import Verdict


def suggest(model: Path, photos: Dataset, out: Path, sure: float, doubtful: float) -> list[str]:
    """Writes a Pascal VOC file for each still photo, and returns their paths with the most worth labelling first."""
    photos = photos.where(lambda frame: not frame.labelled and frame.video_frame is None)
    key = key_of(file_digest(model), photos.key, sure, doubtful)
    if not is_fresh(out, key):
        verdicts = ask(model, photos, sure, doubtful)
        frames = {frame.name: frame for frame in photos.frames}
        with staged(out, "suggestions", key, inputs=[photos.root]) as partial:
            for name, verdict in verdicts.items():
                file = partial / f"{name}.xml"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(_voc(frames[name], verdict.labels))
            paths = [_path_from(photos.root, frames[name]) for name in _least_sure_first(verdicts)]
            write_json(partial / "label_next.json", paths)
    return read_json(out / "label_next.json")


def _path_from(root: Path, frame: Frame) -> str:
    """Photos that `--images` names lie outside the root."""
    inside = root in frame.path.parents
    return frame.path.relative_to(root).as_posix() if inside else frame.name + frame.path.suffix


def _least_sure_first(verdicts: Mapping[str, Verdict]) -> list[str]:
    """By how many boxes a person can be expected to change."""
    scores = {
        name: np.concatenate([verdict.labels.scores, verdict.doubts.scores]) for name, verdict in verdicts.items()
    }
    return sorted(scores, key=lambda name: -float(scores[name] @ (1 - scores[name])))


def _voc(frame: Frame, found: Detections) -> bytes:
    objects = [
        E.object(
            E.name(str(name)),
            E.difficult("0"),
            E.bndbox(
                *(E(edge, str(round(value))) for edge, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
            ),
        )
        for name, box in zip(found.names, found.boxes, strict=True)
    ]
    size = E.size(E.width(str(frame.size[0])), E.height(str(frame.size[1])), E.depth("3"))
    seal = E.seal(seal_of(zip(found.names.tolist(), found.boxes.tolist(), strict=True)))
    source = E.source(E.database("cad2real"), E.annotation("model-labelled"), seal)
    return etree.tostring(
        E.annotation(E.filename(frame.path.name), source, size, *objects, verified="no"), pretty_print=True
    )
