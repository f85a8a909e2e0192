"""One job's share of work that is split over a job array."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from .errors import InputError

T = TypeVar("T")


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str | None, flag: str = "shard") -> "Shard":
        """From `I/N`, where I counts from 0. Nothing stands for the whole."""
        match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"--{flag}={text} is not understood. Give I/N, with I from 0 to N-1.")
        return cls(int(match[1]), int(match[2]))

    def of(self, items: Sequence[T]) -> Sequence[T]:
        if len(items) < self.total:
            raise InputError(f"There are {self.total} shards for {len(items)} images. Use fewer shards.")
        return items[self.number :: self.total]

    def folder(self, out: Path) -> Path:
        """Each shard fills a folder of its own, and `out` then reads as one dataset."""
        if self.total == 1:
            return out
        if others := [e for e in out.glob("[!.]*") if not re.fullmatch(rf"shard-\d+-of-{self.total}", e.name)]:
            raise InputError(f"{others[0]} is not one of {self.total} shards. Choose a new or empty --out.")
        return out / f"shard-{self.number}-of-{self.total}"
