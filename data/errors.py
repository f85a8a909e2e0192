"""What is wrong with a user's input."""

from dataclasses import dataclass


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
