"""When two names of a class or a file are the same name."""

import unicodedata
from collections.abc import Iterable


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return unicodedata.normalize("NFC", name).casefold()


def distinct_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Each class once, as it was first spelt."""
    spelling: dict[str, str] = {}
    for name in names:
        spelling.setdefault(name_key(name), name)
    return tuple(spelling.values())
