"""The `prelabel` stage: a detector labels the photos, which also tells how large the parts are in them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..data.dataset import Dataset, write_classes, write_sample
from ..data.folders import check_replaceable, file_digest, is_fresh, key_of, read_json, staged, write_json
from ..data.frames import Frame
from ..data.rendering.backdrops import MAX_PHOTOS
from ..data.sample import Sample
from .accuracy import Detections
from .calibration import Calibration, calibrate
from .verdicts import Verdict, are_trusted, fused, judge
from .yolo_process import Detector, open_detector

_MAX_UNLABELLED = 300
_SCALE_PROBES = 12
_VIEWS = (0.8, 1, 1.25, 1.6)  # sizes at which each photo is looked at
_MAX_VIEW_PIXELS = 6e6
_FAINTEST = 0.01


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
    Where its labels are not to be trusted, the photos are fit only for backdrops. They are then turned upside down, so
    that the parts it missed are not learnt as background just as the camera shows them.

    Args:
        diameters: the size of each class, where a typical one's is 1.
        assumed: the calibration that stands unless `measure` is set and there are boxes to measure.
    """
    key = key_of(model and file_digest(model), photos.key, dict(diameters), assumed, measure, sure, doubtful, _VIEWS)
    if not is_fresh(out, key):
        check_replaceable(out, "photos", [photos.root])  # before the detector's minutes of work
        own = [frame for frame in photos.frames if frame.labelled]
        others = photos.unlabelled().spread(_MAX_UNLABELLED if model else MAX_PHOTOS)
        verdicts = ask(model, photos.unlabelled(), sure, doubtful, measure and not assumed.boxes) if model else {}
        verdicts = {name: verdict for name, verdict in verdicts.items() if len(verdict.labels.boxes)}
        if not (trusted := are_trusted(verdicts.values())):
            verdicts = {name: verdict.cautious() for name, verdict in verdicts.items()}
        labels = [Detections(frame.boxes, np.array(frame.names), np.ones(len(frame.names))) for frame in own]
        guesses = [verdict.labels for verdict in verdicts.values()]
        measured = calibrate(labels + guesses * trusted, diameters) or calibrate(guesses, diameters, trusted)
        calibration = measured if measure and measured else assumed
        with staged(out, "photos", key, inputs=[photos.root]) as partial:
            for frame in [*own, *others]:
                sample = _relabelled(frame, verdicts.get(frame.name)).zoomed(calibration.zoom)
                if frame.name in verdicts and not trusted:
                    sample = sample.upside_down()
                write_sample(
                    partial, frame.name, sample, list(diameters) if frame.labelled or frame.name in verdicts else None
                )
            write_classes(partial, list(diameters))
            facts = {"model_labelled": sorted(verdicts), "trusted": trusted}
            write_json(partial / "photos.json", calibration._asdict() | facts)
    stored = read_json(out / "photos.json")
    return Calibration(stored["zoom"], tuple(stored["part_px"]), stored["boxes"])


def ask(model: Path, photos: Dataset, sure: float, doubtful: float, find_zoom: bool = False) -> dict[str, Verdict]:
    """What the detector makes of the photos, by name. It sees each at several sizes, which beats any one of them."""
    frames = photos.spread(_MAX_UNLABELLED)
    if not frames:
        return {}
    with open_detector(model) as detector:
        zoom = _best_zoom(detector, photos.spread(_SCALE_PROBES), sure) if find_zoom else detector.zoom
        found = [_at_several_sizes(detector, frame.load(), zoom) for frame in frames]
    verdicts = judge(found, [frame.size for frame in frames], zoom, len(detector.classes), sure, doubtful)
    return {frame.name: verdict for frame, verdict in zip(frames, verdicts, strict=True)}


def _at_several_sizes(detector: Detector, photo: Sample, zoom: float) -> Detections:
    views = [view for view in _VIEWS if view <= 1 or np.prod(photo.size) * (zoom * view) ** 2 <= _MAX_VIEW_PIXELS]
    return fused([detector(photo.image, _FAINTEST, zoom * view) for view in views])


def _relabelled(frame: Frame, verdict: Verdict | None) -> Sample:
    sample = frame.load()
    if verdict is None:
        return sample
    labels = verdict.labels
    return Sample(sample.image, labels.boxes, tuple(labels.names)).erased(verdict.doubts.boxes, spare=labels.boxes)


def _best_zoom(detector: Detector, frames: list[Frame], sure: float) -> float:
    """Parts may be far larger than any that the detector has seen, so it tries ever smaller copies of the photos."""
    side = max(max(frame.size) for frame in frames)
    zooms = [1, *(zoom for zoom in (1 / 2, 1 / 4, 1 / 8) if side * zoom >= 160)]
    evidence = np.zeros(len(zooms))
    for frame in frames:
        image = frame.load().image
        evidence += [np.sum(detector(image, sure, zoom).scores ** 4) for zoom in zooms]
    return zooms[int(evidence.argmax())]
