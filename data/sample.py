"""An image with its labels. Every change of geometry is made here, to pixels, boxes and mask together."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from .instances import Instances, box_areas, box_sides, boxes_of

_MIN_SHARE_OF_BOX = 0.25  # a crop that shows less of a part than this does not label it


@dataclass(frozen=True, eq=False)
class Sample(Instances):
    image: np.ndarray  # (height, width, 3) RGB uint8

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    def crop(self, left: int, top: int, width: int, height: int) -> "Sample":
        window = np.s_[top : top + height, left : left + width]
        image = self.image[window]
        boxes, ignored = (
            np.clip(b - [left, top, left, top], 0, image.shape[1::-1] * 2) for b in (self.boxes, self.ignored)
        )
        mask = None if self.mask is None else self.mask[window]
        cropped = replace(self, image=image, boxes=boxes, mask=mask, ignored=ignored[box_areas(ignored) > 0])
        return cropped.select(box_areas(boxes) > _MIN_SHARE_OF_BOX * box_areas(self.boxes))

    def padded(self, width: int, height: int) -> "Sample":
        """Grows the image to at least this size, with its median colour to the right and below."""
        right, below = max(width - self.size[0], 0), max(height - self.size[1], 0)
        if not right and not below:
            return self
        colour = np.median(self.image[::4, ::4], axis=(0, 1)).tolist()
        image = cv2.copyMakeBorder(self.image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=colour)
        return replace(
            self, image=image, mask=None if self.mask is None else np.pad(self.mask, ((0, below), (0, right)))
        )

    def zoomed(self, zoom: float) -> "Sample":
        width, height = (max(round(side * zoom), 1) for side in self.size)
        if (width, height) == self.size:
            return self
        image = cv2.resize(self.image, (width, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        scale, nearest = np.tile(np.divide((width, height), self.size), 2), cv2.INTER_NEAREST_EXACT
        mask = None if self.mask is None else cv2.resize(self.mask, (width, height), interpolation=nearest)
        return replace(self, image=image, boxes=self.boxes * scale, mask=mask, ignored=self.ignored * scale)

    def mirrored(self) -> "Sample":
        boxes, ignored = (
            b[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [self.size[0], 0, self.size[0], 0] for b in (self.boxes, self.ignored)
        )
        mask = None if self.mask is None else self.mask[:, ::-1]
        return replace(self, image=self.image[:, ::-1], boxes=boxes, mask=mask, ignored=ignored)

    def undistorted(self, matrix: np.ndarray, distortion: np.ndarray) -> "Sample":
        """As a lens without distortion would have seen it. The mask is dropped."""
        image = cv2.undistort(self.image, matrix, distortion)
        if not len(self.boxes):
            return Sample(image)
        corners = self.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].astype(float).reshape(-1, 1, 2)
        corners = cv2.undistortPoints(corners, matrix, distortion, P=matrix).reshape(-1, 4, 2)
        return Sample(
            image, boxes=np.hstack([corners.min(axis=1), corners.max(axis=1)]).clip(0, self.size * 2), names=self.names
        )

    def tiles(self, side: int) -> list["Sample"]:
        """Squares that cover the image at its own scale, and overlap by at least a quarter."""
        whole = self.padded(side, side)
        lefts, tops = (np.linspace(0, n - side, 1 - (side - n) * 4 // (side * 3)).astype(int) for n in whole.size)
        return [whole.crop(left, top, side, side) for top in tops for left in lefts]

    def erased(self, boxes: np.ndarray, spare: np.ndarray | None = None) -> "Sample":
        """Paints over `boxes` and the shadows round them from their surroundings, but not over the boxes in `spare`."""
        margins = 3 + 0.15 * box_sides(boxes).min(axis=1, keepdims=True, initial=np.inf)
        hole = self.region(boxes + margins * [-1, -1, 1, 1])
        if not hole.any():
            return self
        spared = np.zeros_like(hole) if spare is None else self.region(spare)
        painted = filled(self.image, hole | spared)  # or a spared part's colour would bleed into the hole
        return replace(self, image=np.where((hole & ~spared)[..., None], painted, self.image))

    def occluded(self, cover: np.ndarray) -> "Sample":
        """The labels once something lies over the pixels of `cover`: boxes shrink, and a part mostly hidden goes."""
        assert self.mask is not None
        mask = self.mask * ~cover
        before, after = (np.bincount(m.ravel(), minlength=len(self.names) + 1)[1:] for m in (self.mask, mask))
        return Sample(self.image, boxes=boxes_of(mask, len(self.names)), names=self.names, mask=mask).select(
            after > _MIN_SHARE_OF_BOX * before
        )

    def region(self, boxes: np.ndarray) -> np.ndarray:
        """Which pixels lie in any of `boxes`."""
        inside = np.zeros(self.image.shape[:2], bool)
        for left, top, right, bottom in boxes.round().clip(0).astype(int):
            inside[top:bottom, left:right] = True
        return inside


def filled(image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fills a hole from ever coarser copies of what is known, in time that does not depend on its size."""

    def spread(weighted: np.ndarray) -> np.ndarray:
        colour, weight = weighted[..., :3], weighted[..., 3:]
        if min(weight.shape[:2]) <= 2:
            return np.zeros_like(colour) + colour.sum((0, 1)) / max(weight.sum(), 1e-6)
        return colour + (1 - weight) * cv2.pyrUp(spread(cv2.pyrDown(weighted)), dstsize=weight.shape[1::-1])

    known = (~hole).astype(np.float32)[..., None]
    return spread(np.concatenate([image * known, known], axis=-1)).round().clip(0, 255).astype(np.uint8)
