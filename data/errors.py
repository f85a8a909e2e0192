"""What is wrong with a user's input."""

import contextlib
import errno
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

_PROBLEMS_SHOWN = 20
_FULL_DISK = "No space left on the disk. Free some and run the same command again. It could not write"
log = logging.getLogger(__name__)


class InputError(ValueError):
    """A mistake that the user can mend. The message names the file, the cause and the remedy."""


@dataclass(frozen=True)
class Problem:
    """A flaw in one file. A fatal one would make training or scoring wrong; the others are skipped and reported."""

    where: str
    what: str
    fatal: bool = False

    def __str__(self) -> str:
        return f"{self.where}: {self.what}"


def raise_if_fatal(problems: tuple[Problem, ...], shown: int = 5) -> None:
    lines = [str(problem) for problem in problems if problem.fatal]
    if len(lines) > shown:
        lines[shown:] = [f"... and {len(lines) - shown} more, which `cad2real inspect` lists."]
    if lines:
        raise InputError("\n".join(lines))


def log_problems(problems: Iterable[Problem | str]) -> None:
    lines = list(dict.fromkeys(map(str, problems)))
    for line in lines[:_PROBLEMS_SHOWN]:
        log.warning("%s", line)
    if len(lines) > _PROBLEMS_SHOWN:
        log.warning("... and %d more like these.", len(lines) - _PROBLEMS_SHOWN)


@contextlib.contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    """A failed write names no file, so its error is given `path` and a remedy."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) or error.strerror == _FULL_DISK:
            raise
        raise OSError(error.errno, _FULL_DISK, str(error.filename or path)) from error


def without_secrets(text: str) -> str:
    """Hides the credentials in any address, whether they stand before its host or among its parameters."""
    text = re.sub(r"(?i)([?&/_;](?:\w*(?:pas|pw|token|secret|auth|key)\w*|p)=)[^&\s]*", r"\1***", text)
    text = re.sub(r"(\w:/+)[^\n]*@", r"\1***@", text)
    return re.sub(r"[^\s/:'\"]+:[^\s/]+@", "***@", text)  # where the scheme was forgotten
