"""`parts.toml`, which lies beside the CAD files and says what they cannot."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ImageColor

from ..errors import InputError
from ..names import name_key

NOTES_FILE = "parts.toml"
_CHOICES = {"material": ("metal", "plastic"), "detect": (True, False), "split": (True, False)}


class Note(NamedTuple):
    """On one class, or on one assembly."""

    material: str = ""
    colour: tuple[int, ...] = ()  # RGB from 0 to 255
    detect: bool = True  # False for a fixture, which is rendered and never labelled
    split: bool = False  # True for a STEP assembly whose named parts are the classes


class Notes:
    def __init__(self, cad: Path) -> None:
        """Only a folder of CAD files has any."""
        self.path, self._notes, self._spelling = cad / NOTES_FILE, dict[str, Note](), dict[str, str]()
        try:
            tables = tomllib.loads(self.path.read_text("utf-8-sig")) if self.path.is_file() else {}
        except ValueError as error:
            raise InputError(f"{self.path} is not TOML in UTF-8: {error}.") from error
        for name, table in tables.items():
            self._notes[name_key(name)], self._spelling[name_key(name)] = self._parsed(name, table), name

    def on(self, name: str) -> Note:
        return self._notes.get(name_key(name), Note())

    def check_names(self, known: Iterable[str]) -> None:
        names = {name_key(name): name for name in known}
        if unknown := [name for key, name in self._spelling.items() if key not in names]:
            raise InputError(f"{self.path} names {unknown[0]!r}, which is none of {', '.join(names.values())}.")

    def _parsed(self, name: str, table: Any) -> Note:
        place = f"{self.path}, under {name!r}"
        fields = dict(table) if isinstance(table, dict) else {f"{name} = …": table}
        if "color" in fields:
            fields["colour"] = fields.pop("color")
        for field, value in fields.items():
            if field not in Note._fields:
                raise InputError(
                    f"{place}: {field!r} is none of {', '.join(Note._fields)}. "
                    'They go under a heading, which needs quotes if it has a dot or a space: ["washer 6.4"].'
                )
            if value not in _CHOICES.get(field, [value]):
                raise InputError(f"{place}: {field} is {value!r}, but must be one of {_CHOICES[field]}.")
        try:
            colour = ImageColor.getrgb(str(fields["colour"]))[:3] if "colour" in fields else ()
        except ValueError as error:
            raise InputError(f'{place}: {error}. Give one such as "orange" or "#c0a040".') from error
        return Note(**fields)._replace(colour=colour)
