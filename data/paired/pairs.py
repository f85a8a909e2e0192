"""Two datasets that show the same scenes, matched by file name."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from ..dataset import Dataset
from ..errors import InputError, Problem
from ..frames import Frame
from ..names import name_key

Pair = tuple[Frame, Frame]


class Pairing(NamedTuple):
    pairs: list[Pair]
    problems: list[Problem]  # one for each file without a partner


def pair_up(one: Dataset, other: Dataset) -> Pairing:
    """Matches by the path within each folder, or by the stem where that is unique on both sides. Never by position."""
    if one.root.is_file() and other.root.is_file() and len(one.frames) == len(other.frames):
        return Pairing(_same_size(list(zip(one.frames, other.frames, strict=True))), [])
    partners: dict[str, Frame] = {}
    for depth in (1, 0):  # a whole path overrules a stem
        ours, theirs = (_unique(dataset.frames, depth) for dataset in (one, other))
        partners |= {frame.name: theirs[key] for key, frame in ours.items() if key in theirs}
    if not partners:
        raise InputError(
            f"No image of {one.root} has a partner in {other.root}: the first are {one.frames[0].path.name} and "
            f"{other.frames[0].path.name}. Pairs are matched by file name, so give each pair one."
        )
    taken = {frame.name for frame in partners.values()}
    lonely = [(f, other) for f in one.frames if f.name not in partners] + [
        (f, one) for f in other.frames if f.name not in taken
    ]
    problems = [Problem(str(frame.path), f"has no partner in {dataset.root}.") for frame, dataset in lonely]
    return Pairing(
        _same_size([(frame, partners[frame.name]) for frame in one.frames if frame.name in partners]), problems
    )


def _unique(frames: Sequence[Frame], depth: int) -> dict[tuple[str, ...], Frame]:
    """By the last `depth` parts of the name, or by all of them. BOP's `rgb` folder does not count."""
    keys = [tuple(part for part in name_key(frame.name).split("/") if part != "rgb")[-depth:] for frame in frames]
    uses = collections.Counter(keys)
    return {key: frame for key, frame in zip(keys, frames, strict=True) if uses[key] == 1}


def _same_size(pairs: list[Pair]) -> list[Pair]:
    for a, b in pairs:
        if a.size != b.size:
            raise InputError(f"{a.path} is {a.size}, but its partner {b.path} is {b.size}. A pair needs one size.")
    return pairs
