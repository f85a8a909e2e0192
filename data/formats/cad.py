"""CAD files to triangle meshes in millimetres, grouped into classes."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ..errors import InputError, Problem, raise_if_fatal
from ..folders import PathLike, file_digest, key_of, list_files
from ..names import name_key, tidy
from . import stl
from .mesh_assets import Assets
from .mesh_colours import face_colours, paint_3mf
from .part_notes import NOTES_FILE, Note, Notes
from .unread import unread_problems

CAD_SUFFIXES = frozenset({".3mf", ".glb", ".gltf", ".obj", ".ply", ".step", ".stl", ".stp"})
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
Z_UP, Y_UP = (0, 0, 1), (0, 1, 0)
MAX_TRIANGLES = 10_000_000
MAX_CAD_BYTES = 2 << 30
MAX_SIZE_RATIO = 16  # one image shows no more; and a mix of inches and millimetres makes 25.4
_GLTF, _STEP = (".glb", ".gltf"), (".step", ".stp")
_USUAL_MM = 50
# Folders that sort files by format, and so name no class.
_NOT_A_CLASS = re.compile(r"(?i)(3mf|glb|gltf|obj|ply|stl|step|stp|cad|mesh|model)(e?s)?([ _-]?(file|export|model)s?)?")


@dataclass(frozen=True)
class Part:
    name: str  # its class
    path: Path
    vertices: np.ndarray  # (v, 3) in millimetres
    faces: np.ndarray  # (f, 3)
    colours: np.ndarray | None  # (f, 3) in [0, 1], if the file has colours of its own
    states_unit: bool
    material: str = ""  # metal or plastic, if the user has said

    @property
    def extents(self) -> np.ndarray:
        return np.ptp(self.vertices, axis=0)

    @property
    def up(self) -> tuple[int, int, int]:
        return Y_UP if self.path.suffix.lower() in _GLTF else Z_UP


@dataclass(frozen=True)
class Catalogue:
    parts: tuple[Part, ...]
    problems: tuple[Problem, ...]
    fixtures: tuple[Part, ...] = ()  # to be seen, but not detected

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
        remedy = f"{root} holds no CAD files. Export the parts as STL, OBJ, PLY, glTF, 3MF or STEP."
        raise InputError("\n".join([remedy, *map(str, unread_problems(list_files(root))[:3])]))
    spelling: dict[str, str] = {}
    names = [_class_of(file, root) for file in files]
    return {file: spelling.setdefault(name_key(name), tidy(name)) for file, name in zip(files, names, strict=True)}


def _class_of(file: Path, root: Path) -> str:
    folders = file.relative_to(root).parts[:-1]
    return next((folder for folder in folders if not _NOT_A_CLASS.fullmatch(folder)), file.stem)


def cad_key(path: PathLike) -> str:
    """Changes with any of the files, their materials or their textures, and not with where the folder lies."""
    files = cad_files(path)
    assets = [asset for file in files for asset in Assets(file, Path(path)).found.values()]
    assets += filter(Path.is_file, [Path(path, NOTES_FILE)])
    return key_of(list(files.values()), [file_digest(file) for file in [*files, *assets]])


def read_cad(path: PathLike, units: str = "") -> Catalogue:
    """Reads a file, a folder of files (one class each), or a folder of class folders.

    `units` gives the unit of files that state none, which is otherwise millimetres: `in` for all of them, or
    `a.stl=in,b.obj=m` by file name. A unit given by name also overrules the one that a glTF or 3MF file states.
    """
    files, notes = cad_files(path), Notes(Path(path))
    unit_of = _parse_units(units, {file.name for file in files})
    parts, problems, used = list[Part](), [], {*files, notes.path}
    for file, name in files.items():
        assets = Assets(file, Path(path))
        used |= set(assets.found.values())
        if (split := notes.on(name).split) and file.suffix.lower() not in _STEP:
            raise InputError(f"{notes.path} asks to split {file.name}, but only a STEP assembly can be split.")
        try:
            if file.stat().st_size > MAX_CAD_BYTES:
                raise ValueError(f"it is over the limit of {MAX_CAD_BYTES >> 30} GiB")
            if split:
                parts += _read_assembly(file)
            else:
                parts.append(_read_part(file, name, assets, unit_of.get(file.name), unit_of.get("", 1.0)))
        except MemoryError:
            problems.append(Problem(str(file), "does not fit in memory. Export it with fewer triangles.", fatal=True))
        except Exception as error:  # each of trimesh's loaders fails in ways of its own
            problems.append(Problem(str(file), f"is not a readable mesh ({error}). Export it again.", fatal=True))
        lost = "which is missing or unreadable, so its colours are lost. Put it beside the mesh."
        problems += [Problem(str(file), f"refers to {asset}, {lost}") for asset in assets.missing]
    if not parts:
        raise_if_fatal(tuple(problems))
    used = {file.resolve() for file in used}
    problems += unread_problems(file for file in list_files(Path(path)) if file.resolve() not in used)
    if not any(problem.fatal for problem in problems):
        notes.check_names([*(part.name for part in parts), *files.values()])
    spelling: dict[str, str] = {}
    parts = [_noted(part, spelling.setdefault(name_key(part.name), part.name), notes.on(part.name)) for part in parts]
    wanted, fixtures = ([part for part in parts if notes.on(part.name).detect == detect] for detect in (True, False))
    if not wanted:
        raise InputError(f"{notes.path} leaves no part to detect.")
    return Catalogue(tuple(wanted), (*problems, *_mixed_units(wanted, unit_of)), tuple(fixtures))


def _noted(part: Part, name: str, note: Note) -> Part:
    """A colour that the user gives replaces the file's. A metal has no use for the file's, which are seldom its own."""
    colours = None if note.material == "metal" else part.colours
    if note.colour:
        colours = np.broadcast_to(np.float32(note.colour) / 255, part.faces.shape)
    return replace(part, name=name, colours=colours, material=note.material)


def _read_assembly(path: Path) -> Iterator[Part]:
    """Each named part of a STEP file once, as it was drawn."""
    import cascadio

    glb = cascadio.load(path.read_bytes())
    # trimesh gives each further copy of a part a new name, so the names are read from the header.
    meshes = json.loads(glb[20 : 20 + int.from_bytes(glb[12:16], "little")])["meshes"]
    bodies = trimesh.load_scene(io.BytesIO(glb), "glb", merge_primitives=True, process=False).geometry.values()
    seen = set()
    for mesh, body in zip(meshes, bodies, strict=True):
        name = tidy(mesh.get("name", "")) or path.stem
        if isinstance(body, trimesh.Trimesh) and (shape := (name, body.vertices.tobytes())) not in seen:
            seen.add(shape)
            yield _checked_part(name, path, *_joined([body]), MILLIMETRES["m"], states_unit=True)


def _parse_units(units: str, file_names: set[str]) -> Mapping[str, float]:
    entries = [entry.strip().rpartition("=") for entry in units.split(",") if entry.strip()]
    for name, _, unit in entries:
        if unit not in MILLIMETRES or name not in {"", *file_names}:
            raise InputError(f"--units={units} is not understood. Give one of {list(MILLIMETRES)}, or FILE=UNIT,...")
        if name.lower().endswith(_STEP):
            raise InputError(f"--units names {name}, but a STEP file's own unit is always used. Leave it out.")
    return {name: MILLIMETRES[unit] for name, _, unit in entries}


def _read_part(path: Path, name: str, assets: Assets, own_unit: float | None, assumed_unit: float) -> Part:
    if path.suffix.lower() == ".stl":
        vertices = stl.read_triangles(path, MAX_TRIANGLES).reshape(-1, 3)
        faces, colours, unit = np.arange(len(vertices), dtype=np.int32).reshape(-1, 3), None, None
    else:
        vertices, faces, colours, unit = _read_scene(path, assets)
    scale = own_unit or (trimesh.units.unit_conversion(unit, "millimeters") if unit else assumed_unit)
    return _checked_part(name, path, vertices, faces, colours, scale, states_unit=bool(unit))


def _checked_part(
    name: str,
    path: Path,
    vertices: np.ndarray,
    faces: np.ndarray,
    colours: np.ndarray | None,
    millimetres: float,
    *,
    states_unit: bool,
) -> Part:
    if not 0 < len(faces) <= MAX_TRIANGLES:
        raise ValueError(f"it has {len(faces):,} triangles, and must have from 1 to {MAX_TRIANGLES:,}")
    vertices *= millimetres
    pieces = np.array_split(faces, len(faces) // 100_000 + 1)
    if not np.isfinite(vertices).all() or not any(trimesh.triangles.area(vertices[piece]).any() for piece in pieces):
        raise ValueError("it has no surface, or coordinates that are not numbers")
    return Part(name, path, vertices, faces, colours, states_unit)


def _read_scene(path: Path, assets: Assets) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, str | None]:
    """The vertices, faces, colours and unit of all its bodies together."""
    kind = path.suffix.lower()[1:]
    options: dict[str, Any] = {"resolver": assets, "process": False}
    if kind == "3mf":
        options["postprocess"] = False  # which would merge bodies of different colours
    scene = trimesh.load_scene(io.BytesIO(path.read_bytes()), kind, **options)
    if kind == "3mf":
        paint_3mf(scene, path)
    bodies = [body for body in scene.dump() if isinstance(body, trimesh.Trimesh) and len(body.faces)]
    if not bodies:
        raise ValueError("it has no triangles")
    return *_joined(bodies), scene.units or bodies[0].units


def _joined(bodies: list[trimesh.Trimesh]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    vertices, faces = trimesh.util.append_faces([body.vertices for body in bodies], [body.faces for body in bodies])
    used = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    colours = np.concatenate([face_colours(body) for body in bodies])
    # CAD programs export one grey for a part that was never given a colour.
    is_coloured = np.ptp(colours, axis=0).max() > 5 or np.ptp(colours[0]) > 38
    shades = colours / np.float32(255) if is_coloured else None
    return np.array(vertices[used], float), (np.cumsum(used) - 1)[faces], shades


def _mixed_units(parts: list[Part], unit_of: Mapping[str, float]) -> list[Problem]:
    sizes = np.array([part.extents.max() for part in parts])
    small, large = (parts[index] for index in (sizes.argmin(), sizes.argmax()))
    if (ratio := sizes.max() / sizes.min()) < MAX_SIZE_RATIO:
        return []
    note = f"{large.path.name} is {ratio:.0f} times the size of {small.path.name}"
    remedy = f"it is rendered at most {MAX_SIZE_RATIO} times. If one camera sees both, train a detector for each."
    if not (guess := _likeliest_unit(parts, sizes, unit_of)):
        return [Problem(str(large.path), f"{note}, and {remedy}")]
    suspect, unit, size = guess
    flag = f"--units={suspect.path.name}={unit} would make it {size:.4g} mm long"
    return [Problem(str(suspect.path), f"{note}, so their units may differ: {flag}. If the sizes are right, {remedy}")]


def _likeliest_unit(
    parts: list[Part], sizes: np.ndarray, unit_of: Mapping[str, float]
) -> tuple[Part, str, float] | None:
    """The one change of unit that brings the largest or the smallest part nearest the rest, and a usual size."""
    guesses = []
    for index in (sizes.argmin(), sizes.argmax()):
        part, others = parts[index], np.log(np.delete(sizes, index))
        is_gltf = part.path.suffix.lower() in _GLTF  # always metres by its standard, which exporters often ignore
        if part.path.name in unit_of or (part.states_unit and not is_gltf):
            continue
        for unit, millimetres in MILLIMETRES.items():
            size = sizes[index] * millimetres / (MILLIMETRES["m"] if is_gltf else unit_of.get("", 1.0))
            gaps = abs(np.log(size) - others)
            # Centimetres are the rarest unit, and too near inches to be told from them.
            oddness = np.median(gaps) + abs(np.log(size / _USUAL_MM)) + 2 * (unit == "cm")
            if not np.isclose(size / sizes[index], 1) and gaps.min() < np.log(MAX_SIZE_RATIO):
                guesses.append((oddness, part, unit, size))
    return min(guesses, key=lambda guess: guess[0])[1:] if guesses else None
