"""When two names of a class or a file are the same name."""

import unicodedata
from collections.abc import Iterable


def tidy(name: str) -> str:
    """Without spaces at its ends or of no width, and with one plain space for any others."""
    return " ".join(name.replace("\u200b", "").replace("\ufeff", "").split())


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return unicodedata.normalize("NFC", tidy(name)).casefold()


def distinct_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Each class once, as it was first spelt."""
    spelling: dict[str, str] = {}
    for name in names:
        spelling.setdefault(name_key(name), tidy(name))
    return tuple(spelling.values())
