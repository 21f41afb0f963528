"""How a figure leads to its traces: by a link on the site, and by a command in a file."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from urllib.parse import urlencode

from judgelib.questions.slices import uncrossed
from judgelib.store.formats import digest

Pairs = Sequence[tuple[str, str]]  # columns and their values


@dataclass(frozen=True)
class Leads:
    """For one criterion. A file has no links, and nothing leads to one that the config has lost."""

    criterion: str
    config_path: str | None  # None on the site
    is_known: bool = True

    @property
    def has_links(self) -> bool:
        return self.is_known and self.config_path is None

    def day(self, day: date) -> str | None:
        return self.link("/day", date=day)

    def failures(self, day: date, pairs: Pairs = (), **options: str | None) -> str | None:
        """`options` are `theme` and `in_row`."""
        named = [own for pair in pairs for own in zip(("column", "value"), pair, strict=True)]
        return self.link("/failures", *named, date=day, **options)

    def link(self, path: str, *repeated: tuple[str, str], **named: object) -> str | None:
        query = [("criterion", self.criterion), *named.items(), *repeated]
        return f"{path}?{urlencode([p for p in query if p[1]])}" if self.has_links else None

    def command(self, day: date, pairs: Pairs = (), **options: str | None) -> str | None:
        """For the rows that `failures` links to."""
        if self.config_path is None or not self.is_known:
            return None
        words = ["--criterion", self.criterion, "--date", str(day)]
        words += [word for pair in pairs for word in ("--segment", *pair)]
        for name, value in options.items():
            words += [f"--{name.replace('_', '-')}", value] if value else []
        words += ["--out", f"failures-{digest(words)[:4]}.csv"]  # so that each has its own file
        return shlex.join(["judgelib", "failures", self.config_path, *words])

    @staticmethod
    def pairs(dimension: str, segment: str) -> Pairs:
        """Of a segment, whose breakdown may be a crossed one."""
        columns = uncrossed(dimension)
        return list(zip(columns, uncrossed(segment, len(columns)), strict=True))
