"""STL files, with the slips that their writers commonly make."""

import re
from pathlib import Path

import numpy as np

_HEADER = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_triangles(path: Path, most: int) -> np.ndarray:
    """(f, 3 corners, 3). A binary file of over `most` triangles is refused unread."""
    with path.open("rb") as file:
        start = file.read(1024)
    stated, (held, spare) = int.from_bytes(start[80:_HEADER], "little"), divmod(path.stat().st_size - _HEADER, 50)
    if held < 0 or (b"\0" not in start and (stated, spare) != (held, 0)):  # a binary header may say `solid` too
        return _from_text(path.read_bytes().lower())
    if stated > held:
        raise ValueError(f"it is cut short, at {held:,} of its {stated:,} triangles")
    count = stated or held  # a writer that streams leaves the count at zero
    if count > most:
        raise ValueError(f"it is over the limit of {most:,} triangles")
    facets = np.memmap(path, _FACET, "r", _HEADER, (held,))
    if facets["corners"][count:].any():
        raise ValueError(f"its header counts {stated:,} triangles, but it holds {held:,}")
    return np.array(facets["corners"][:count], float)


def _from_text(text: bytes) -> np.ndarray:
    rows = re.findall(rb"\bvertex\s+([-+.,\d]\S*\s+\S+\s+\S+)", text)
    if rows and not re.search(rb"end ?solid[^\r\n]*\W*\Z", text[-1000:]):
        raise ValueError("it is cut short: its last solid has no `endsolid`")
    if len(rows) != 3 * len(re.findall(rb"\bend ?loop\b", text)):
        raise ValueError("one of its facets has not three vertices")
    return np.fromstring(b" ".join(rows).replace(b",", b"."), sep=" ").reshape(-1, 3, 3)
