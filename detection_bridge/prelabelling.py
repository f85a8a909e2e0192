"""The `prelabel` stage: a detector labels the photos, which also tells how large the parts are in them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset, write_classes, write_sample
from ..data.folders import file_digest, is_fresh, key_of, read_json, staged, write_json
from ..data.frames import Frame
from ..data.rendering.backdrops import MAX_PHOTOS
from ..data.sample import Sample, box_areas, box_overlaps, box_sides
from .accuracy import Detections
from .yolo_process import Detector, open_detector

_MAX_UNLABELLED = 300
_SCALE_PROBES = 12
_MIN_BOXES = 5
_RIM_PX = 2
_BOX_PER_DIAMETER = 0.9  # the long side of a part's box, on average over its poses
_SCALE_MARGIN = 1.3
_LARGEST_PX = 160  # the largest class is shrunk to this, so that it fits in a tile with room to spare


class Calibration(NamedTuple):
    zoom: float  # the scale at which the photos are worked on
    part_px: tuple[float, float]  # the length of a typical part at that scale
    boxes: int = 0  # how many it was measured from

    @classmethod
    def for_range(cls, part_px: tuple[float, float], diameters: Mapping[str, float], boxes: int = 0) -> "Calibration":
        """For parts whose typical length in the photos is in this range of pixels."""
        low, high = part_px
        zoom = round(float(min(_LARGEST_PX / (np.sqrt(low * high) * max(diameters.values())), 1)), 3)
        return cls(zoom, (max(round(zoom * float(low), 1), 4.0), max(round(zoom * float(high), 1), 4.0)), boxes)


def prelabel(
    model: Path | None,
    photos: Dataset,
    out: Path,
    *,
    diameters: Mapping[str, float],
    assumed: Calibration,
    measure: bool,
    sure: float,
    doubtful: float,
) -> Calibration:
    """Writes the photos to `out` at the working scale, with model-labelled boxes where they had none of their own.

    What the detector scores between `doubtful` and `sure` is painted out: as a label it could be wrong, and as
    background it could teach the next detector to miss parts. A photo where it is sure of nothing stays unlabelled.

    Args:
        diameters: the size of each class, where a typical one's is 1.
        assumed: the calibration that stands unless `measure` is set and there are boxes to measure.
    """
    key = key_of(model and file_digest(model), photos.key, dict(diameters), assumed, measure, sure, doubtful)
    if not is_fresh(out, key):
        own = [frame for frame in photos.frames if frame.labelled]
        labels = {
            frame.name: Detections(frame.boxes, np.array(frame.names), np.ones(len(frame.names))) for frame in own
        }
        others, found = photos.unlabelled().spread(_MAX_UNLABELLED if model else MAX_PHOTOS), {}
        if model and others:
            with open_detector(model) as detector:
                probes = photos.unlabelled().spread(_SCALE_PROBES)
                zoom = _best_zoom(detector, probes, sure) if measure and not assumed.boxes else None
                found = {frame.name: detector(frame.load().image, doubtful, zoom) for frame in others}
        trusted = {frame.name: _trusted(found[frame.name], frame.size, sure) for frame in others if found}
        labels |= {name: detections for name, detections in trusted.items() if len(detections.boxes)}
        calibration = (calibrate(list(labels.values()), diameters) if measure else None) or assumed
        with staged(out, "photos", key, inputs=[photos.root]) as partial:
            for frame in [*own, *others]:
                sample = _relabelled(frame, labels.get(frame.name), found.get(frame.name)).zoomed(calibration.zoom)
                write_sample(partial, frame.name, sample, list(diameters) if frame.name in labels else None)
            write_classes(partial, list(diameters))
            write_json(
                partial / "photos.json", calibration._asdict() | {"model_labelled": sorted(labels.keys() & found)}
            )
    stored = read_json(out / "photos.json")
    return Calibration(stored["zoom"], tuple(stored["part_px"]), stored["boxes"])


def _relabelled(frame: Frame, labels: Detections | None, found: Detections | None) -> Sample:
    sample = frame.load()
    if labels is None or found is None:
        return sample
    unsure = found.boxes[~_covered(found.boxes, labels.boxes).any(axis=1)]
    return Sample(sample.image, labels.boxes, tuple(labels.names)).erased(unsure, spare=labels.boxes)


def _best_zoom(detector: Detector, frames: list[Frame], sure: float) -> float:
    """Parts may be far larger than any that the detector has seen, so it tries ever smaller copies of the photos."""
    zooms = [zoom for zoom in (1, 1 / 2, 1 / 4, 1 / 8) if zoom == 1 or any(max(f.size) * zoom >= 160 for f in frames)]
    evidence = np.zeros(len(zooms))
    for frame in frames:
        image = frame.load().image
        evidence += [np.sum(detector(image, sure, zoom).scores ** 4) for zoom in zooms]
    return zooms[int(evidence.argmax())]


def _covered(boxes: np.ndarray, by: np.ndarray) -> np.ndarray:
    return box_overlaps(boxes, by) > 0.85 * box_areas(boxes)[:, None]


def _trusted(found: Detections, size: tuple[int, int], sure: float) -> Detections:
    """The sure boxes that are clear of the photo's rim, where a glimpse of anything can pass for a part.

    Of two boxes of one class, one inside the other, only the surer stays: both show the same part.
    """
    margins = np.hstack([found.boxes[:, :2], size - found.boxes[:, 2:]])
    found = found.select(margins.min(axis=1) > _RIM_PX).above(sure)
    inside = _covered(found.boxes, found.boxes)
    same = (inside | inside.T) & (found.names[:, None] == found.names) | (inside & inside.T)
    return found.select(~np.tril(same, -1).any(axis=1))


def calibrate(found: list[Detections], diameters: Mapping[str, float]) -> Calibration | None:
    """Each photo's median box gives its scale, and the range over photos, with a margin, is what to render."""
    count = sum(len(photo.boxes) for photo in found)
    if count < _MIN_BOXES:
        return None
    scales = [
        np.median(box_sides(photo.boxes).max(axis=1) / [diameters[name] for name in photo.names]) / _BOX_PER_DIAMETER
        for photo in found
        if len(photo.boxes)
    ]
    low, high = np.percentile(scales, [5, 95])
    return Calibration.for_range((low / _SCALE_MARGIN, high * _SCALE_MARGIN), diameters, count)
