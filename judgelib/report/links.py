"""How a figure leads to its traces: by a URL on the site, and by a command."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from judgelib.config import Config
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.failures.selection import Selection
from judgelib.report.day_rows import segment_name, segment_values
from judgelib.store.formats import digest

_OPTIONS = {"column": ["--segment"], "value": [], "in_row": ["--in-row"]}


@dataclass(frozen=True)
class DayAddress:
    """One criterion's day, and perhaps some of its failures."""

    criterion: str
    day: date
    selection: Selection = field(default_factory=Selection)

    def on(self, day: date) -> DayAddress:
        return DayAddress(self.criterion, day)

    def only(self, *segments: ColumnValue, **others: Any) -> DayAddress:
        """Another selection of the same day."""
        return DayAddress(self.criterion, self.day, Selection(segments=segments, **others))

    def url(self, path: str, **more: object) -> str:
        return f"{path}?{urlencode([*self._pairs(), *more.items()])}"

    def command(self, config: Config) -> str:
        """It exports these failures, to a file that no other selection's command names."""
        words = [
            word
            for name, value in self._pairs()
            for word in (*_OPTIONS.get(name, [f"--{name}"]), value)
        ]
        out = f"failures-{digest(words)[:4]}.csv"
        return command_line(config, "failures", *words, "--out", out)

    def _pairs(self) -> list[tuple[str, str]]:
        own, pairs = self.selection, [("criterion", self.criterion), ("date", str(self.day))]
        for segment in own.segments:
            pairs += [("column", segment.column), ("value", segment.value)]
        in_row = own.segments[0].in_row if own.segments else None
        others = {"in_row": in_row, "theme": own.theme, "label": own.label}
        return pairs + [(name, value) for name, value in others.items() if value]


@dataclass(frozen=True)
class FailureLinks:
    """A criterion's links on the site, or commands in a file. One not in the config has none."""

    config: Config
    criterion: str
    is_file: bool = False

    @property
    def is_known(self) -> bool:
        return self.criterion in self.config.criteria

    @property
    def has_links(self) -> bool:
        return self.is_known and not self.is_file

    def values(self, dimension: str, segment: str) -> list[ColumnValue]:
        return segment_values(self.config, dimension, segment)

    def name(self, dimension: str, segment: str) -> str:
        return segment_name(self.config, dimension, segment)

    def day(self, day: date, path: str = "/day") -> str | None:
        return DayAddress(self.criterion, day).url(path) if self.has_links else None

    def failures(
        self, day: date, segments: Iterable[ColumnValue] = (), **others: str
    ) -> str | None:
        address = DayAddress(self.criterion, day).only(*segments, **others)
        return address.url("/failures") if self.has_links else None

    def command(self, day: date, segments: Iterable[ColumnValue] = (), **others: str) -> str | None:
        address = DayAddress(self.criterion, day).only(*segments, **others)
        return address.command(self.config) if self.is_file and self.is_known else None


def command_line(config: Config, command: str, *words: str) -> str:
    """One that can be pasted into a POSIX shell."""
    return shlex.join(["judgelib", command, _path_of(config), *words])


def _path_of(config: Config) -> str:
    """From the working folder if it lies there, so that it serves in a colleague's checkout too."""
    if config.file is None:
        return "CONFIG"
    path, here = config.file.path, Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
