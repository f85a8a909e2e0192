"""CAD files to triangle meshes in millimetres, grouped into classes."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh

from ..errors import InputError, Problem, raise_if_fatal
from ..folders import PathLike, file_digest, key_of, list_files
from ..names import name_key

CAD_SUFFIXES = frozenset({".3mf", ".glb", ".obj", ".ply", ".step", ".stl", ".stp"})
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
Z_UP, Y_UP = (0, 0, 1), (0, 1, 0)
MAX_TRIANGLES = 10_000_000
MAX_CAD_BYTES = 2 << 30
MAX_SIZE_RATIO = 16  # one image shows no more; and a mix of inches and millimetres makes 25.4


@dataclass(frozen=True)
class Part:
    name: str  # its class
    path: Path
    vertices: np.ndarray  # (v, 3) in millimetres
    faces: np.ndarray  # (f, 3)
    colours: np.ndarray | None  # (f, 3) in [0, 1], if the file has colours of its own
    states_unit: bool

    @property
    def extents(self) -> np.ndarray:
        return np.ptp(self.vertices, axis=0)

    @property
    def up(self) -> tuple[int, int, int]:
        return Y_UP if self.path.suffix.lower() in (".glb", ".gltf") else Z_UP


@dataclass(frozen=True)
class Catalogue:
    parts: tuple[Part, ...]
    problems: tuple[Problem, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.name for part in self.parts))

    def checked(self) -> "Catalogue":
        """Refuses to go on without a part that the user asked for."""
        raise_if_fatal(self.problems)
        return self


def cad_files(path: PathLike) -> dict[Path, str]:
    """Each CAD file with its class: the folder that it is in below `path`, or else its stem."""
    root = Path(path)
    files = [file for file in list_files(root) if file.suffix.lower() in CAD_SUFFIXES]
    if not files:
        raise InputError(f"{root} holds no CAD files. Export the parts as STL, OBJ, PLY, GLB, 3MF or STEP.")
    spelling: dict[str, str] = {}
    names = [file.stem if root in (file, file.parent) else file.relative_to(root).parts[0] for file in files]
    return {file: spelling.setdefault(name_key(name), name.strip()) for file, name in zip(files, names, strict=True)}


def cad_key(path: PathLike) -> str:
    """Changes with any of the files or the materials beside them, and not with where the folder lies."""
    files = cad_files(path)
    folders = {file.parent for file in files if file.suffix.lower() == ".obj"}
    materials = [
        f for d in sorted(folders) for f in sorted(d.iterdir()) if f.suffix.lower() in (".mtl", ".png", ".jpg")
    ]
    return key_of(list(files.values()), [file_digest(file) for file in [*files, *materials]])


def read_cad(path: PathLike, units: str = "") -> Catalogue:
    """Reads a file, a folder of files (one class each), or a folder of class folders.

    `units` gives the unit of files that state none, which is otherwise millimetres: `in` for all of them, or
    `a.stl=in,b.obj=m` by file name.
    """
    files = cad_files(path)
    unit_of = _parse_units(units, {file.name for file in files})
    parts, problems = [], []
    for file, name in files.items():
        try:
            parts.append(_read_part(file, name, unit_of.get(file.name, unit_of.get("", 1.0))))
        except Exception as error:  # each of trimesh's loaders fails in ways of its own
            problems.append(Problem(str(file), f"is not a readable mesh ({error}). Export it again.", fatal=True))
    if not parts:
        raise_if_fatal(tuple(problems))
    return Catalogue(tuple(parts), (*problems, *_mixed_units(parts)))


def _parse_units(units: str, file_names: set[str]) -> Mapping[str, float]:
    entries = [entry.strip().rpartition("=") for entry in units.split(",") if entry.strip()]
    for name, _, unit in entries:
        if unit not in MILLIMETRES or name not in {"", *file_names}:
            raise InputError(f"--units={units} is not understood. Give one of {list(MILLIMETRES)}, or FILE=UNIT,...")
    return {name: MILLIMETRES[unit] for name, _, unit in entries}


def _read_part(path: Path, name: str, assumed_unit: float) -> Part:
    _refuse_if_too_large(path)
    kind, content = path.suffix.lower()[1:], io.BytesIO(path.read_bytes())
    scene = trimesh.load_scene(content, kind, resolver=trimesh.resolvers.FilePathResolver(str(path)), process=False)
    bodies = [body for body in scene.dump() if isinstance(body, trimesh.Trimesh) and len(body.faces)]
    if not 0 < (count := sum(len(body.faces) for body in bodies)) <= MAX_TRIANGLES:
        raise ValueError(f"it has {count:,} triangles, and must have from 1 to {MAX_TRIANGLES:,}")
    unit = scene.units or bodies[0].units
    scale = trimesh.units.unit_conversion(unit, "millimeters") if unit else assumed_unit
    vertices, faces = trimesh.util.append_faces([body.vertices for body in bodies], [body.faces for body in bodies])
    mesh = trimesh.Trimesh(vertices * scale, faces, process=False)
    mesh.remove_unreferenced_vertices()
    if not np.isfinite(mesh.vertices).all() or not mesh.area > 0:
        raise ValueError("it has no surface, or coordinates that are not numbers")
    colours = np.concatenate([_face_colours(body) for body in bodies]) / np.float32(255)
    # CAD programs export one grey for a part that was never given a colour.
    is_coloured = np.ptp(colours, axis=0).max() > 0.02 or np.ptp(colours[0]) > 0.15
    return Part(name, path, np.array(mesh.vertices), np.array(mesh.faces), colours if is_coloured else None, bool(unit))


def _refuse_if_too_large(path: Path) -> None:
    """What can be told without reading the file: its size and, from a binary STL's header, its triangles."""
    size = path.stat().st_size
    stated = int(np.fromfile(path, "<u4", count=21)[20:].sum())
    if size > MAX_CAD_BYTES or (size == 84 + 50 * stated and stated > MAX_TRIANGLES):
        raise ValueError(f"it is over the limit of {MAX_TRIANGLES:,} triangles or {MAX_CAD_BYTES >> 30} GiB")


def _face_colours(body: trimesh.Trimesh) -> np.ndarray:
    visual = body.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        texture = getattr(visual.material, "image", None) or getattr(visual.material, "baseColorTexture", None)
        if texture and visual.uv is not None:
            return trimesh.visual.uv_to_color(visual.uv[body.faces].mean(axis=1), texture)[:, :3]
        return np.tile(visual.material.main_color[:3], (len(body.faces), 1))
    assert isinstance(visual, trimesh.visual.ColorVisuals)
    return visual.face_colors[:, :3] if visual.defined else np.full((len(body.faces), 3), 128)


def _mixed_units(parts: list[Part]) -> list[Problem]:
    small, large = (pick(parts, key=lambda part: part.extents.max()) for pick in (min, max))
    ratio = large.extents.max() / small.extents.max()
    if ratio < MAX_SIZE_RATIO:
        return []
    if small.states_unit and large.states_unit:
        note = f"is {ratio:.0f} times the size of {small.path.name}, and is rendered at most {MAX_SIZE_RATIO} times."
        return [Problem(str(large.path), f"{note} If one camera sees both, train a detector for each.")]
    suspect = large if small.states_unit else small
    note = (
        f"{large.path.name} is {ratio:.0f} times the size of {small.path.name}, so their units may differ. "
        f"If so, say which with --units, as in --units={suspect.path.name}=in."
    )
    return [Problem(str(suspect.path), note)]
