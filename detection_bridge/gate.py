"""The label gate: do a render's labels still fit its translation?

It compares edges, as direction and strength without sign. Those survive honest changes of colour, light and noise,
including a part that turns from darker than the floor to lighter, and do not survive a part that moves or fades.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ..data.instances import box_sides
from ..data.sample import Sample

_INVERTED = -0.5  # correlation, in every colour
_SHIFT_PX, _SHIFT_SHARE = 2.0, 0.08  # a part may move by the larger of these; the share is of its box's mean side
_BETTER_ELSEWHERE = 1.08
_KEPT_OF_PART, _KEPT_OF_HALF = 0.42, 0.3
_SMALL_PX = 24
_NEW_EDGE = 2.0  # grey levels a pixel, beyond what noise and the render's own edges explain
_NEW_PIXELS = 12
_HALO_PX = 9  # new edges this near a part are its shadow or halo
_RIM_PX = 5  # where a generator's padding leaves a faint line
_AGREEMENT = 0.17  # between the directions of edges; unrelated pictures rarely reach it


class _Edges(NamedTuple):
    strength: np.ndarray  # (h, w) in grey levels a pixel
    field: np.ndarray  # (h, w, 2) of about that length, at twice the edge's angle so that its sign drops out


def _edges(image: np.ndarray) -> _Edges:
    smooth = cv2.GaussianBlur(image, (0, 0), 0.8)
    dx, dy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (cv2.transform(product, np.full((1, 3), 1 / 3)) for product in (dx * dx, dy * dy, dx * dy))
    strength = np.sqrt(xx + yy + 1e-6)
    return _Edges(strength, cv2.merge([(xx - yy) / strength, 2 * xy / strength]))


def reason_to_reject(render: Sample, translation: np.ndarray) -> str | None:
    """Why the labels of `render` do not fit `translation`, an RGB uint8 image of the same size; None if they do."""
    before, after = render.image.astype(np.float32), translation.astype(np.float32)
    detail_before, detail_after = _detail(before), _detail(after)
    spread_before, spread_after = detail_before.std(axis=1) + 0.1, detail_after.std(axis=1) + 0.1
    if ((detail_before * detail_after).mean(axis=1) < _INVERTED * spread_before * spread_after).all():
        return "the image is inverted"
    # A change of contrast all over is honest, and a CAD viewer's is far above a camera's. But a blank image must
    # not pass as a very flat one.
    gain = float(np.clip(np.linalg.norm(spread_after) / np.linalg.norm(spread_before), 0.2, 1.6))
    expected, found = _edges(before * gain), _edges(after)
    for index, (name, box) in enumerate(zip(render.names, render.boxes, strict=True)):
        if fault := _fault_of_part(render, index, expected, found):
            return _blame(name, box, fault)
    if box_of_new := _new_thing(render, expected, _edges(after - before * gain), found):
        return f"something like a part appeared at {box_of_new}"
    return None


def reason_to_reject_repainted(render: Sample, translation: np.ndarray) -> str | None:
    """The same for a paired translator, which is meant to change contrast part by part, and to add scenery.

    All that can be asked of it is that each part's edges still run where and as they did.
    """
    edges = [_edges(image.astype(np.float32)) for image in (render.image, translation)]
    for index, (name, box) in enumerate(zip(render.names, render.boxes, strict=True)):
        window = _window(box, 2)
        before, after = (e.field[window] / (e.strength[window][..., None] + _NEW_EDGE) for e in edges)
        if render.mask is not None:
            support = _grown(render.mask[window] == index + 1, 1)[..., None]
            before, after = before * support, after * support
        if (before * after).sum() < _AGREEMENT * np.sqrt(np.square(before).sum() * np.square(after).sum() + 1):
            return _blame(name, box, "is erased, or has moved")
    return None


def _blame(name: str, box: np.ndarray, fault: str) -> str:
    return f"the {name} at {box.round().astype(int).tolist()} {fault}"


def _detail(image: np.ndarray) -> np.ndarray:
    """A row for each colour, without its noise and without the slow changes that lighting makes."""
    return (cv2.blur(image, (3, 3)) - cv2.blur(image, (41, 41))).reshape(-1, 3).T.copy()


def _grown(region: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(region.astype(np.float32), np.ones((2 * pixels + 1,) * 2, np.uint8))


def _window(box: np.ndarray, margin: int) -> tuple[slice, slice]:
    left, top, right, bottom = (box.round().astype(int) + np.array([-1, -1, 1, 1]) * margin).clip(0)
    return slice(top, bottom), slice(left, right)


def _fault_of_part(render: Sample, index: int, expected: _Edges, found: _Edges) -> str | None:
    box = render.boxes[index]
    window = _window(box, 2)
    support = np.ones(expected.strength[window].shape, np.float32)
    if render.mask is not None:
        owners = render.mask[window]
        own, others = owners == index + 1, (owners != index + 1) & (owners > 0)
        support = _grown(own, 1) * (1 - 0.9 * _grown(others, 1))  # an edge that two parts share stays if one goes
    template = expected.field[window] * support[..., None]

    side = box_sides(box).mean()
    if _has_moved(template, support, found.field, window, max(_SHIFT_PX, _SHIFT_SHARE * side), int(0.5 * side) + 5):
        return "has moved"

    # Each edge counts for no more than it had, so that one which grew cannot stand in for one which is gone.
    due = (template * expected.field[window]).sum(axis=2)
    kept = np.minimum((template * found.field[window]).sum(axis=2), 1.3 * due)
    if kept.sum() < _KEPT_OF_PART * due.sum():
        return "is erased or blurred away"
    rows, columns = len(due) // 2, due.shape[1] // 2
    seam = 2 * int(side < _SMALL_PX)  # where half of a small part is gone, the rest of it blurs over the middle
    for half in (np.s_[: rows - seam], np.s_[rows + seam :], np.s_[:, : columns - seam], np.s_[:, columns + seam :]):
        if due[half].sum() > 0.1 * due.sum() and kept[half].sum() < _KEPT_OF_HALF * due[half].sum():
            return "is partly missing"
    return None


def _has_moved(
    template: np.ndarray,
    support: np.ndarray,
    field: np.ndarray,
    window: tuple[slice, slice],
    allowed: float,
    reach: int,
) -> bool:
    """Whether the part's edges are matched clearly better somewhere near than where they were."""
    corner = np.array([window[1].start, window[0].start])
    search = _window(np.concatenate([corner, corner + support.shape[::-1]]), reach)
    area = field[search]
    energy = cv2.matchTemplate(np.square(area).sum(axis=2), support, cv2.TM_CCORR)
    match = cv2.matchTemplate(area, template, cv2.TM_CCORR) / np.sqrt(energy.clip(0) + 0.1 * support.sum())
    rows, columns = np.indices(match.shape)
    near = np.hypot(rows + search[0].start - corner[1], columns + search[1].start - corner[0]) <= allowed
    perfect = np.sqrt((np.square(template).sum(axis=2) / np.maximum(support, 1e-6)).sum())
    return bool(match.max() > max(_BETTER_ELSEWHERE * match[near].max(), 0.6 * perfect))


def _new_thing(render: Sample, expected: _Edges, change: _Edges, found: _Edges) -> list[int] | None:
    """The box of the largest patch of new edges away from the parts, if it could be taken for a part."""
    parts = render.region(render.boxes) if render.mask is None else render.mask > 0
    noise = float(np.median(change.strength[::3, ::3]))
    # A camera's sharpening and colour fringes put weaker edges beside those that were there.
    explained = (
        _NEW_EDGE + 2.2 * noise + np.maximum(0.7 * _grown(expected.strength, 1), 0.4 * _grown(expected.strength, 5))
    )
    new = (change.strength > explained) & (found.strength > expected.strength + _NEW_EDGE)
    new &= _grown(parts, _HALO_PX) == 0
    new[:_RIM_PX] = new[-_RIM_PX:] = new[:, :_RIM_PX] = new[:, -_RIM_PX:] = False
    count, patches, stats, _ = cv2.connectedComponentsWithStats(_grown(new, 2).astype(np.uint8))
    sizes = np.bincount(patches[new], minlength=count)
    # What is far longer than any part is scenery, such as the edge of a mat. What has too few pixels to run along
    # even the shortest part is a glint.
    lengths = box_sides(render.boxes).max(axis=1)
    sizes[stats[:, 2:4].max(axis=1) > 1.5 * lengths.max(initial=64)] = 0
    if sizes.max() < max(_NEW_PIXELS, min(lengths, default=0)):
        return None
    left, top, width, height = stats[sizes.argmax(), :4].tolist()
    return [left, top, left + width, top + height]
