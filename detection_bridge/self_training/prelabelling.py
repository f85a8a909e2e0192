"""The `prelabel` stage: a detector labels the photos, which also tells how large the parts are in them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...data.dataset import Dataset, write_classes, write_sample
from ...data.folders import check_replaceable, file_digest, is_fresh, key_of, read_json, staged, write_json
from ...data.frames import Frame
from ...data.rendering.backdrops import MAX_PHOTOS
from ...data.sample import Sample, box_sides
from ..evaluation import Detections
from ..yolo.process import Detector, open_detector
from .calibration import Calibration, calibrate
from .verdicts import Verdict, are_trusted, fused, judge

_MAX_UNLABELLED = 300
_SCALE_PROBES = 12
_VIEWS = (0.8, 1, 1.25, 1.6)  # sizes at which each photo is looked at
_MAX_VIEW_PIXELS = 6e6
_TINY_PX, _MAX_DOUBLED_PIXELS = 24, 3.2e6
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
    safe_px: tuple[float, float] | None = None,
) -> Calibration:
    """Writes the photos to `out` at the working scale, with model-labelled boxes where they had none of their own.

    What the detector scores between `doubtful` and `sure` is painted out: as a label it could be wrong, and as
    background it could teach the next detector to miss parts. A photo where it is sure of nothing stays unlabelled.
    Where its labels are not to be trusted, the photos are fit only for backdrops. They are then turned upside down, so
    that the parts it missed are not learnt as background just as the camera shows them.

    Args:
        diameters: the size of each class, where a typical one's is 1.
        assumed: the calibration that stands unless `measure` is set and there are boxes to measure.
        safe_px: sizes that boxes which are not trusted may not rule out, as they may all be clutter.
    """
    settings = dict(diameters), assumed, measure, sure, doubtful, _VIEWS, *filter(None, [safe_px])
    key = key_of(model and file_digest(model), photos.key, *settings)
    if not is_fresh(out, key):
        check_replaceable(out, "photos", [photos.root])  # before the detector's minutes of work
        own = [frame for frame in photos.frames if frame.labelled]
        others = photos.unlabelled().spread(_MAX_UNLABELLED if model else MAX_PHOTOS)
        verdicts = ask(model, photos.unlabelled(), sure, doubtful, measure and not assumed.boxes) if model else {}
        verdicts = {name: verdict for name, verdict in verdicts.items() if len(verdict.labels.boxes)}
        if not (trusted := not verdicts or are_trusted(verdicts.values(), len(diameters))):
            verdicts = {name: verdict.cautious() for name, verdict in verdicts.items()}
        labels = [Detections(frame.boxes, np.array(frame.names), np.ones(len(frame.names))) for frame in own]
        guesses = [verdict.labels for verdict in verdicts.values()]
        sound = calibrate(labels + guesses * trusted, diameters)
        calibration = (sound or calibrate(guesses, diameters, trusted) or assumed) if measure else assumed
        if safe_px and not sound:
            calibration = calibration.widened(safe_px, diameters)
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
    frames, probes = photos.spread(_MAX_UNLABELLED), photos.spread(_SCALE_PROBES)
    if not frames:
        return {}
    with open_detector(model) as detector:

        def look(frames: list[Frame], zoom: float) -> list[Verdict]:
            found = [_at_several_sizes(detector, frame.load(), zoom) for frame in frames]
            return judge(found, [frame.size for frame in frames], zoom, sure, doubtful)

        zoom, classes = _best_zoom(detector, probes, sure) if find_zoom else detector.zoom, len(detector.classes)
        verdicts = look(frames, zoom)
        may_be_tiny = find_zoom and zoom == 1 and all(np.prod(frame.size) <= _MAX_DOUBLED_PIXELS for frame in frames)
        if may_be_tiny and not are_trusted(verdicts, classes) and _show_tiny_parts(look(probes, 2), classes):
            verdicts = look(frames, 2)
    return {frame.name: verdict for frame, verdict in zip(frames, verdicts, strict=True)}


def _show_tiny_parts(verdicts: list[Verdict], classes: int) -> bool:
    """Enlarged, clutter gives more boxes just as tiny parts do. Only their certainty tells the two apart."""
    boxes = np.concatenate([verdict.labels.boxes for verdict in verdicts])
    return are_trusted(verdicts, classes) and bool(np.median(box_sides(boxes).max(axis=1)) < _TINY_PX)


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
