"""The `render` stage: a folder of CAD files to a folder of labelled images."""

import logging
from pathlib import Path

import joblib
from tqdm import tqdm

from ..cad import cad_key, read_cad
from ..dataset import read_dataset, write_classes, write_sample
from ..errors import InputError
from ..folders import PathLike, is_fresh, key_of, staged
from ..processes import end_with_parent
from .backdrops import clear_photos
from .bodies import make_distractors, prepare_parts
from .renderer import Renderer

PART_PX = (16.0, 128.0)
ELEVATION = (22.0, 90.0)
MAX_SIDE = 4096
_CHUNK = 25
log = logging.getLogger(__name__)


def render(
    cad: PathLike,
    out: PathLike,
    *,
    count: int = 1000,
    size: int | tuple[int, int] = 256,
    look: str = "randomized",
    real: PathLike | None = None,
    part_px: tuple[float, float] = PART_PX,
    elevation: tuple[float, float] = ELEVATION,
    units: str = "",
    seed: int = 0,
) -> Path:
    """Writes `images/`, `labels/`, `masks/` and `classes.txt` in `out`, unless they are there already.

    Args:
        size: the side, or the width and height.
        look: `plain` is a CAD viewer's; `randomized` varies material, light, backdrop, distractors and sensor.
        real: photos to take backdrops from.
        part_px: the least and greatest length, in pixels, of a part of typical size.
        elevation: the least and greatest angle of the camera above the floor, in degrees.
        units: as for `read_cad`.
    """
    out, size = Path(out), (size, size) if isinstance(size, int) else size
    check_settings(count, size, look, part_px, elevation)
    photos = read_dataset(real).checked() if real and look == "randomized" else None
    key = key_of(cad_key(cad), photos and photos.key, count, size, look, part_px, elevation, units, seed)
    if is_fresh(out, key):
        return out
    catalogue = read_cad(cad, units).checked()
    for problem in (*catalogue.problems, *(photos.problems if photos else ())):
        log.warning("%s", problem)
    parts = prepare_parts(catalogue)
    with staged(out, "renders", key, inputs=[cad, real]) as partial:
        backdrops = clear_photos(photos, part_px[1]) if photos else []
        renderer = Renderer(parts, make_distractors(), backdrops, size, look == "randomized", part_px, elevation, seed)
        chunks = [range(start, min(start + _CHUNK, count)) for start in range(0, count, _CHUNK)]
        workers = joblib.Parallel(
            min(joblib.cpu_count(), len(chunks)), return_as="generator", max_nbytes="200K", initializer=end_with_parent
        )
        with tqdm(total=count, desc="Rendering", unit="image") as progress:
            for done in workers(joblib.delayed(_write)(renderer, chunk, partial.resolve()) for chunk in chunks):
                progress.update(done)
        write_classes(partial, list(parts))
    return out


def check_settings(
    count: int, size: tuple[int, int], look: str, part_px: tuple[float, float], elevation: tuple[float, float]
) -> None:
    rules = {
        f"count is {count}, but must be at least 1": count >= 1,
        f"size is {size}, but each side must be from 32 to {MAX_SIDE}": all(32 <= side <= MAX_SIDE for side in size),
        f"look is {look!r}, but must be plain or randomized": look in ("plain", "randomized"),
        f"part_px is {part_px}, but must be LOW,HIGH with 4 <= LOW <= HIGH": _is_range(part_px, 4, 4 * MAX_SIDE),
        f"elevation is {elevation}, but must be LOW,HIGH from 5 to 90 degrees": _is_range(elevation, 5, 90),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise InputError(f"The render setting {broken[0]}.")


def _is_range(pair: tuple[float, ...], least: float, most: float) -> bool:
    return len(pair) == 2 and least <= pair[0] <= pair[1] <= most


def _write(renderer: Renderer, indices: range, out: Path) -> int:
    for index in indices:
        write_sample(out, f"{index:06d}", renderer.render(index), list(renderer.parts))
    return len(indices)
