"""Reading input folders, and writing output folders without losing anything.

Every folder that we write holds a stamp, `.cad2real.json`, with the format version and what kind of folder it is.
A folder that has content and no stamp is somebody else's, and is never touched.
"""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from .errors import InputError, naming_a_full_disk

FORMAT = 1
STAMP = ".cad2real.json"
PathLike = str | os.PathLike[str]


def input_root(path: PathLike) -> Path:
    """A `data.yaml` stands for the folder that it is in."""
    return Path(path).parent if Path(path).is_file() and Path(path).suffix.lower() in (".yaml", ".yml") else Path(path)


def list_files(root: Path) -> list[Path]:
    """The files under `root`, sorted, less the hidden ones that systems leave about. Links are followed once."""
    if not root.exists():
        raise InputError(f"{root} does not exist. Check the path.")
    if root.is_file():
        return [root]
    files, seen = [], set()
    for folder, children, names in os.walk(root, followlinks=True):
        seen.add(Path(folder).resolve())
        children[:] = [c for c in children if _is_visible(c) and Path(folder, c).resolve() not in seen]
        files += [Path(folder, name) for name in names if _is_visible(name)]
    return sorted(files)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def key_of(*values: Any) -> str:
    """A short name for JSON-like values, which changes when they do."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:10]


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=2).encode() + b"\n")


def write_whole(path: Path, content: bytes) -> None:
    """Replaces the file whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    with naming_a_full_disk(path), partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_stamp(folder: Path) -> dict[str, Any]:
    """The folder's stamp, which is empty if the folder is not ours."""
    stamp = read_json(folder / STAMP) if (folder / STAMP).is_file() else {}
    if stamp.get("format", FORMAT) > FORMAT:
        raise InputError(f"{folder} was written by a newer cad2real (format {stamp['format']}). Upgrade to open it.")
    return stamp


def write_stamp(folder: Path, kind: str, **facts: Any) -> None:
    write_json(folder / STAMP, {"format": FORMAT, "kind": kind, **facts})


def check_outside(out: Path, inputs: Iterable[PathLike | None]) -> None:
    for source in filter(None, inputs):
        if out.resolve().is_relative_to(input_root(source).resolve()):
            raise InputError(f"{out} lies in the input {source}, which is never written to. Choose a place outside it.")


def check_output(out: Path, kind: str, inputs: Iterable[PathLike | None] = ()) -> dict[str, Any]:
    """Refuses an output folder that lies in an input or holds other things, and returns its stamp."""
    check_outside(out, inputs)
    stamp = read_stamp(out)
    holds_things = out.is_file() or (out.exists() and any(_is_visible(entry.name) for entry in out.iterdir()))
    if holds_things and stamp.get("kind") != kind:
        raise InputError(f"{out} already holds other things, which are left alone. Choose a new or empty folder.")
    return stamp


def check_replaceable(out: Path, kind: str, inputs: Iterable[PathLike | None] = ()) -> None:
    """Also refuses an earlier result that somebody has edited or added to."""
    stamp = check_output(out, kind, inputs)
    if "key" in stamp and (edited := sorted(_contents(out, stamp["files"]).items() - stamp["files"].items())):
        raise InputError(f"{out / edited[0][0]} was added or edited since. Move {out} away, or use another folder.")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another cad2real process is using {folder}. Wait for it, or use another folder.") from None
    with lock, naming_a_full_disk(folder):
        yield


@contextlib.contextmanager
def work_folder(folder: Path, kind: str, inputs: Iterable[PathLike | None] = ()) -> Iterator[dict[str, Any]]:
    """Holds a folder that a job fills bit by bit and resumes from. Yields the stamp that it had."""
    stamp = check_output(folder, kind, inputs)
    with _locked(folder):
        if not stamp:
            write_stamp(folder, kind)
        yield stamp


def code_key(module_file: str) -> str:
    """Changes with the source of that module's package, whose constants shape a stage's output as settings do."""
    return key_of([file_digest(file) for file in sorted(Path(module_file).parent.glob("*.py"))])


def is_fresh(out: Path, key: str) -> bool:
    """Whether `out` is the whole, unchanged result of the inputs and settings that `key` stands for."""
    stamp = read_stamp(out)
    return stamp.get("key") == key and stamp["files"] == _contents(out, stamp["files"])


@contextlib.contextmanager
def staged(out: Path, kind: str, key: str, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yields a temporary folder whose content replaces that of `out` once it is whole."""
    inputs = [Path(source).resolve() for source in filter(None, inputs)]
    check_replaceable(out, kind, inputs)
    if any(source.is_relative_to(out.resolve()) for source in inputs):
        raise InputError(f"{out} holds one of the inputs, so it cannot be replaced. Choose another folder.")
    with _locked(out):
        for leftover in out.glob(".partial-*"):
            shutil.rmtree(leftover, ignore_errors=True)
        partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=out))  # new, as a killed run's workers may still write
        yield partial
        write_stamp(out, kind)  # with no key, a kill during the swap leaves a folder that is ours and stale
        for entry in [entry for entry in out.iterdir() if _is_visible(entry.name)]:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for entry in list(partial.iterdir()):
            entry.rename(out / entry.name)
        partial.rmdir()
        write_stamp(out, kind, key=key, files=_contents(out, {}))


def _contents(folder: Path, stamped: Mapping[str, str]) -> dict[str, str]:
    """What tells an edit: the digest of each text file and the size of the others. Ultralytics' caches do not count.

    A file that was `stamped` by its size, as XML was up to 0.3.0, is compared by it.
    """
    contents = {}
    for path in list_files(folder):
        name, size = path.relative_to(folder).as_posix(), str(path.stat().st_size)
        is_text = path.suffix in (".txt", ".yaml", ".json", ".xml")
        if path.suffix != ".cache":
            contents[name] = file_digest(path)[:10] if is_text and stamped.get(name) != size else size
    return contents
