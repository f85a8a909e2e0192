"""A detector's boxes on the unlabelled photos, written for a person to correct, and the photos to begin with."""

from collections.abc import Mapping
from pathlib import Path

from ...data.dataset import Dataset
from ...data.folders import is_fresh, key_of, read_json, staged, write_json
from ...data.formats.labels.prelabels import LAYOUT, Prelabels, write_prelabels
from ...data.frames import Frame
from ...data.instances import Instances
from ..confidence import CONFIDENCE


def suggest(found: Mapping[str, Instances], photos: Dataset, out: Path) -> list[str]:
    """Writes pre-labels for each still photo in `found`, and returns their paths, the most worth labelling first."""
    frames = {f.name: f for f in photos.frames if f.name in found and not f.labelled and f.video_frame is None}
    labels = {name: found[name].above(CONFIDENCE) for name in frames}
    key = key_of(photos.key, [boxes.to_json() for boxes in labels.values()], LAYOUT)
    if not is_fresh(out, key):
        with staged(out, "suggestions", key, inputs=[photos.root]) as partial:
            write_prelabels(partial, [_prelabels(photos.root, frames[n], labels[n]) for n in frames], photos.classes)
            # By how many boxes a person can be expected to change.
            order = sorted(frames, key=lambda name: -float(found[name].scores @ (1 - found[name].scores)))
            write_json(partial / "label_next.json", [_path_from(photos.root, frames[name]) for name in order])
    return read_json(out / "label_next.json")


def _path_from(root: Path, frame: Frame) -> str:
    """Photos that `--images` names lie outside the root."""
    inside = root in frame.path.parents
    return frame.path.relative_to(root).as_posix() if inside else frame.name + frame.path.suffix


def _prelabels(root: Path, frame: Frame, found: Instances) -> Prelabels:
    return Prelabels(frame.name, _path_from(root, frame), frame.size, list(found.names), found.boxes)
