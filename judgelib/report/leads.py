"""How a figure leads to its traces: by a link on the site, and by a command in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from urllib.parse import urlencode

from judgelib.questions.column_values import sql_for
from judgelib.questions.slices import uncrossed
from judgelib.report.shell import shell_command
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

    def failures(self, day: date, pairs: Pairs = ()) -> str | None:
        named = [own for pair in pairs for own in zip(("column", "value"), pair, strict=True)]
        link = self.link("/failures", date=day)
        return f"{link}&{urlencode(named)}" if link and named else link

    def link(self, path: str, **query: object) -> str | None:
        query = {"criterion": self.criterion} | query
        return f"{path}?{urlencode(query)}" if self.has_links else None

    def command(self, day: date, pairs: Pairs = (), theme: str | None = None) -> str | None:
        """None too for a redacted value, since a filter needs the real one."""
        tests = [sql_for(*pair) or "" for pair in pairs]
        if self.config_path is None or not self.is_known or not all(tests):
            return None
        words = ["--date", str(day), "--criterion", self.criterion]
        words += ["--where", " AND ".join(tests)] if tests else []
        words += ["--theme", theme] if theme else []
        words += ["--out", f"failures-{digest(words)[:4]}.csv"]  # No two commands share a file.
        return shell_command(["judgelib", "failures", self.config_path, *words])

    @staticmethod
    def pairs(dimension: str, segment: str) -> Pairs:
        """Of a segment, whose breakdown may be a crossed one."""
        columns = uncrossed(dimension)
        return list(zip(columns, uncrossed(segment, len(columns)), strict=True))
