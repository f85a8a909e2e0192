"""The files that a mesh refers to: material libraries, textures and glTF's buffers."""

import contextlib
import json
import os
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

from ..names import name_key
from .images import open_image


class Assets:
    """Finds them as they lie now, whatever machine wrote their names, and never outside the CAD folder.

    It also serves trimesh as a resolver.
    """

    def __init__(self, mesh: Path, root: Path) -> None:
        self._root = Path(os.path.normpath((root if root.is_dir() else root.parent).absolute()))
        self._folders = [mesh.absolute().parent]
        self.found: dict[str, Path] = {}
        self.missing: list[str] = []
        self._libraries: list[Path] = []
        for name in _references(mesh):
            if mesh.suffix.lower() == ".obj":
                self._add_libraries(name)
            else:
                self._add(name)

    def get(self, name: str) -> bytes:
        if name.lower().strip().endswith(".mtl") and self._libraries:  # trimesh asks for the first alone
            return b"\n".join(library.read_bytes() for library in self._libraries)
        if path := self.found.get(name.strip()) or self._locate(name):
            return path.read_bytes()
        raise FileNotFoundError(f"{name} is missing")

    __getitem__ = get

    def _add_libraries(self, line: str) -> None:
        for name in [line] if self._locate(line) else re.split(r"(?i)(?<=\.mtl)\s+", line):
            if library := self._add(name):
                self._libraries.append(library)
                self._folders.append(library.parent)
                for texture in _arguments(rb"map_kd", library.read_bytes()):
                    self._add(texture)

    def _add(self, name: str) -> Path | None:
        path = self._locate(name)
        if path:
            self.found[name] = path
        if not path or not _is_whole(path):
            self.missing.append(name)
        return path

    def _locate(self, name: str) -> Path | None:
        for spelling in _spellings(name.strip()):
            for folder in self._folders:
                path = _in_any_case(folder, spelling.split("/"))
                if path and path.is_relative_to(self._root) and path.is_file():
                    return path
        return None


def _references(mesh: Path) -> list[str]:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # the reader of the mesh says what is wrong with it
        match mesh.suffix.lower():
            case ".obj":
                return _arguments(rb"mtllib", mesh.read_bytes())
            case ".ply":
                with mesh.open("rb") as file:
                    return _arguments(rb"comment\s+texturefile", file.read(1 << 16).partition(b"end_header")[0])
            case ".gltf":
                return _addresses(mesh.read_bytes())
            case ".glb":
                with mesh.open("rb") as file:
                    return _addresses(file.read(int.from_bytes(file.read(20)[12:16], "little")))
    return []


def _arguments(keyword: bytes, text: bytes) -> list[str]:
    lines = re.findall(rb"(?i)" + keyword + rb"[ \t]+([^\r\n]+)", re.sub(rb"#[^\r\n]*" + keyword, b"#", text))
    return list(dict.fromkeys(line.decode(errors="replace").strip() for line in lines))


def _addresses(gltf: bytes) -> list[str]:
    content = json.loads(gltf)
    addresses = [entry.get("uri") for kind in ("buffers", "images") for entry in content.get(kind, ())]
    return [address for address in addresses if address and not address.startswith("data:")]


def _spellings(name: str) -> Iterator[str]:
    """As it stands; without options such as `-s 1 1 1`; and by ever less of its path."""
    words = name.split(" ")
    for start in range(len(words)) if name.startswith("-") else [0]:
        bare = " ".join(words[start:]).strip('"').replace("\\", "/")
        for path in dict.fromkeys([bare, urllib.parse.unquote(bare)]):
            parts = [part for part in path.split("/") if part]
            yield from ("/".join(parts[first:]) for first in range(len(parts)))
            yield f"textures/{path.rpartition('/')[2]}"


def _in_any_case(folder: Path, parts: list[str]) -> Path | None:
    for part in parts:
        if not folder.is_dir():
            return None
        entries = [] if os.path.lexists(folder / part) else sorted(folder.iterdir())
        folder = next((entry for entry in entries if name_key(entry.name) == name_key(part)), folder / part)
    return Path(os.path.normpath(folder))


def _is_whole(path: Path) -> bool:
    if path.suffix.lower() in (".mtl", ".bin"):
        return True
    try:
        open_image(path).close()
    except OSError:
        return False
    return True
