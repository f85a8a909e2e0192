"""From anybody's proposals on the photos to their pseudo-labels and the site's measurements: find, measure, name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.dataset import Dataset
from ...data.frames import Frame
from ...data.rendering.bodies import Body
from .camera import BoxModel, CameraFit
from .proposals import Proposals
from .pseudo_labels import PseudoLabels, Thresholds, filter_pseudo_labels, naming_thresholds
from .site import Site, measure_site, named


class Labelling(NamedTuple):
    """By the photo's name. The user's labels stand among the `labels`, and have no `proposals`."""

    site: Site
    labels: dict[str, PseudoLabels]
    proposals: dict[str, Proposals]  # named by look and size


class Labeller:
    def __init__(
        self, photos: Dataset, parts: Mapping[str, Sequence[Body]], assumed: CameraFit, *, scale_known: bool
    ) -> None:
        """With no `parts`, there is nothing to measure against, and parts are named by their look alone."""
        self.photos, self.assumed, self.scale_known = photos, assumed, scale_known
        self._frames = {frame.name: frame for frame in photos.frames}
        self._given = {f.name: PseudoLabels.given(f, photos.classes) for f in photos.frames if f.labelled}
        self._boxes = BoxModel(parts) if parts else None

    def label(
        self, proposals: Mapping[str, Proposals], thresholds: Thresholds, elevation: tuple[float, float] | None = None
    ) -> Labelling:
        """With no proposals, it measures the site from the user's labels alone."""
        found = {name: photo for name, photo in proposals.items() if name not in self._given}
        site = Site(self.assumed._replace(elevation=elevation or self.assumed.elevation))
        labels = self._filtered(found, thresholds)
        if self._boxes:
            frames = self.frames_of(labels)
            site = measure_site(self._boxes, frames, list(labels.values()), site.camera, scale_known=self.scale_known)
            found = dict(zip(found, self.named(site, self.frames_of(found), list(found.values())), strict=True))
        return Labelling(site, self._filtered(found, thresholds), found)

    def named(self, site: Site, frames: Sequence[Frame], proposals: Sequence[Proposals]) -> list[Proposals]:
        return named(self._boxes, site.camera, frames, proposals) if self._boxes else list(proposals)

    def frames_of(self, names: Mapping[str, object]) -> list[Frame]:
        return [self._frames[name] for name in names]

    def labelled_photos(self, labelling: Labelling, least_probability: float) -> Dataset:
        """The photos with their pseudo-labels. One in which no part was found stays unlabelled."""
        found = {
            name: labelling.labels[name] for name in labelling.proposals if len(labelling.labels[name].parts.boxes)
        }
        classes = np.vstack([np.zeros((0, len(self.photos.classes))), *(p.parts.classes for p in found.values())])
        least = naming_thresholds(classes, least_probability)
        frames = (
            found[frame.name].on(frame, self.photos.classes, least) if frame.name in found else frame
            for frame in self.photos.frames
        )
        return replace(self.photos, frames=tuple(frames))

    def _filtered(self, found: Mapping[str, Proposals], thresholds: Thresholds) -> dict[str, PseudoLabels]:
        return self._given | dict(zip(found, filter_pseudo_labels(list(found.values()), thresholds), strict=True))
