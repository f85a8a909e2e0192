"""The `render` stage: a folder of CAD files to a folder of labelled images."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import joblib
from tqdm import tqdm

from ..dataset import read_dataset, write_classes, write_sample
from ..errors import InputError, log_problems
from ..folders import PathLike, code_key, file_digest, is_fresh, key_of, staged
from ..formats.cad import cad_key, read_cad
from ..processes import end_with_parent, keep_freed_memory
from ..shards import Shard
from .arrangement import UNKNOWN, Arrangement
from .backdrops import clear_photos
from .bodies import prepare_fixtures, prepare_parts
from .distractors import make_distractors
from .poses import PoseRenderer, read_shots, scene_files
from .renderer import MOST_PARTS, Renderer

PART_PX = (16.0, 128.0)
ELEVATION = (22.0, 90.0)
MAX_SIDE = 4096
_CHUNK = 25
_ELEVATIONS = "elevations.csv"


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
    most_parts: int = MOST_PARTS,
    arrangement: Arrangement = UNKNOWN,
    units: str = "",
    seed: int = 0,
    poses: PathLike | None = None,
    new_poses: int = 0,
    shard: str | None = None,
) -> Path:
    """Writes `images/`, `labels/`, `masks/` and `classes.txt` in `out`, unless they are there already.

    Args:
        size: the side, or the width and height.
        look: `plain` is a CAD viewer's; `randomized` varies material, light, backdrop, distractors and sensor.
        real: photos to take backdrops from or, for a plain look, to tell whether the floor is dark.
        part_px: the least and greatest length, in pixels, of a part of typical size.
        elevation: the least and greatest angle of the camera above the floor, in degrees.
        most_parts: in one image. Below this, there are about as many as fill it.
        arrangement: how the parts lie, and colours for those whose files have none.
        units: as for `read_cad`.
        poses: a BOP scene. Each of its frames is rendered plain, at its size and under its name.
        new_poses: with `poses`, renders this many arrangements near the scene's in place of its own.
        shard: `I/N` renders every Nth image into a folder of its own in `out`, and returns that.
    """
    part, size = Shard.parse(shard), (size, size) if isinstance(size, int) else size
    out = part.folder(Path(out))
    check_settings(count, size, look, part_px, elevation, most_parts)
    if new_poses < 0 or (new_poses and not poses):
        raise InputError("--new_poses must be above 0, and needs the scene of --poses.")
    photos = read_dataset(real).checked() if real and not poses else None
    scene = poses and (
        list(map(file_digest, scene_files(Path(poses)))),
        read_dataset(poses, labels=False).key,
        new_poses,
    )
    settings = [count, size, look, part_px, elevation, most_parts, arrangement, units, seed, *filter(None, [scene])]
    if is_fresh(out, key := key_of(code_key(__file__), cad_key(cad), photos and photos.key, *settings)):
        return out
    catalogue = read_cad(cad, units).checked()
    shots, left_out = read_shots(Path(poses), catalogue) if poses else ([], [])
    log_problems([*catalogue.problems, *(photos.problems if photos else ()), *left_out])
    indices = part.of(range(new_poses or len(shots) or count))
    with staged(out, "renders", key, inputs=[cad, real, poses]) as partial:
        renderer: Renderer | PoseRenderer = PoseRenderer(shots, seed if new_poses else None)
        if not poses:
            parts, backdrops = prepare_parts(catalogue), clear_photos(photos, part_px[1]) if photos else []
            distractors = make_distractors(body for variants in parts.values() for body in variants)
            renderer = Renderer(
                parts,
                distractors,
                backdrops,
                size,
                look == "randomized",
                part_px,
                elevation,
                seed,
                arrangement,
                prepare_fixtures(catalogue, parts),
                most_parts,
            )
        _write_all(renderer, indices, partial.resolve(), catalogue.classes)
        write_classes(partial, catalogue.classes)
        if isinstance(renderer, Renderer):
            rows = (f"{renderer.name(index)},{renderer.elevation_of(index):.1f}\n" for index in indices)
            (partial / _ELEVATIONS).write_text("".join(rows))
    return out


def read_elevations(renders: Path) -> dict[str, float]:
    """By the render's name, its camera's angle above the floor in degrees."""
    rows = (row.split(",") for row in (renders / _ELEVATIONS).read_text().split())
    return {name: float(degrees) for name, degrees in rows}


def check_settings(
    count: int,
    size: tuple[int, int],
    look: str,
    part_px: tuple[float, float],
    elevation: tuple[float, float],
    most_parts: int,
) -> None:
    rules = {
        f"count is {count}, but must be at least 1": count >= 1,
        f"most_parts is {most_parts}, but must be at least 1": most_parts >= 1,
        f"size is {size}, but each side must be from 32 to {MAX_SIDE}": all(32 <= side <= MAX_SIDE for side in size),
        f"look is {look!r}, but must be plain or randomized": look in ("plain", "randomized"),
        f"part_px is {part_px}, but must be LOW,HIGH with 4 <= LOW <= HIGH": _is_range(part_px, 4, 4 * MAX_SIDE),
        f"elevation is {elevation}, but must be LOW,HIGH from 5 to 90 degrees": _is_range(elevation, 5, 90),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise InputError(f"The render setting {broken[0]}.")


def _is_range(pair: tuple[float, ...], least: float, most: float) -> bool:
    return len(pair) == 2 and least <= pair[0] <= pair[1] <= most


def _write_all(renderer: Renderer | PoseRenderer, indices: Sequence[int], out: Path, classes: Sequence[str]) -> None:
    chunks = [indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK)]
    workers = joblib.Parallel(
        min(joblib.cpu_count(), len(chunks)), return_as="generator", max_nbytes="200K", initializer=_start_worker
    )
    with tqdm(total=len(indices), desc="Rendering", unit="image") as progress:
        for done in workers(joblib.delayed(_write)(renderer, chunk, out, classes) for chunk in chunks):
            progress.update(done)


def _start_worker() -> None:
    end_with_parent()
    keep_freed_memory()
    cv2.setNumThreads(1)  # there is a process for every core


def _write(renderer: Renderer | PoseRenderer, indices: Sequence[int], out: Path, classes: Sequence[str]) -> int:
    for index in indices:
        write_sample(out, renderer.name(index), renderer.render(index), classes)
    return len(indices)
