"""The keys under `logs`."""

from collections.abc import Iterable
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from judgelib.config.locations import without_secret
from judgelib.config.section import Names, Section, Text

OVERALL = "overall"
CROSS = " | "  # between the parts of a crossed dimension, and of each of its segments


def _known_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        zones = {zone.lower(): zone for zone in available_timezones()}
        if name.lower() not in zones:
            raise ValueError(f"{name!r} is not a time zone; use one like Europe/Paris") from None
        return zones[name.lower()]
    return name


Timezone = Annotated[str, AfterValidator(_known_timezone)]


def crossed(parts: Iterable[str]) -> str:
    """The name of a crossed dimension or segment. No two lists of parts share one."""
    parts = list(parts)
    return parts[0] if len(parts) == 1 else CROSS.join(p.replace("|", r"\|") for p in parts)


class Group(Section):
    """Makes one trace of the rows that share `logs.id`. Templates see them as `rows`."""

    order_by: Annotated[Names, Field(min_length=1)]
    """The column that puts a trace's rows in order, or several, of which the later break ties."""
    row_id: Text | None = None
    """The column that identifies a row within its trace, so that only one copy of it counts."""
    where: Names = []
    """SQL, or a list. A trace is part of the traffic, whole, if each is true of some row of it."""
    days: Annotated[int, Field(ge=0, le=31)] = 1
    """How many days after its first a trace may go on."""


class Logs(Section):
    """The production traffic."""

    path: Annotated[Text, AfterValidator(without_secret)]
    """Parquet or JSONL as a file, folder or glob, or a Delta or Iceberg table; local or remote."""
    id: Text
    """The column that identifies a row or, with `group`, its trace."""
    time: Text
    """The column, or hive folder key, that says when the row happened."""
    timezone: Timezone = "UTC"
    """Where a day begins."""
    naive_timezone: Timezone = "UTC"
    """The zone of timestamps that are stored without one."""
    where: Text | None = None
    """SQL, as polars reads it. Rows of which it is not true are no part of the traffic."""
    derive: dict[Text, Text] = {}
    """Further columns, by name: each an SQL expression over one row."""
    group: Group | None = None
    segments: Annotated[
        list[Text | Annotated[list[Text], Field(min_length=1)]],
        BeforeValidator(lambda v: [v] if isinstance(v, str) else v),
    ] = []
    """Columns to break the rate down by, one breakdown for each. A list of columns is crossed."""
    cluster: Text | None = None
    """A column shared by rows that are not independent, such as a conversation id."""
    version: Text | None = None
    """The column whose highest value says which copy of an id counts. `time` if absent."""

    @field_validator("segments")
    @classmethod
    def _distinct(cls, segments: list[str | list[str]]) -> list[str | list[str]]:
        lists = (tuple(dict.fromkeys([s] if isinstance(s, str) else s)) for s in segments)
        segments = [own[0] if len(own) == 1 else list(own) for own in dict.fromkeys(lists)]
        if OVERALL in segments:
            raise ValueError(f"{OVERALL!r} is the name of the whole day; rename that column")
        return segments

    def bare(self) -> Logs:
        """With only the keys that say where the rows are and when they happened."""
        return Logs(**self.model_dump(include={"path", "id", "time", "timezone", "naive_timezone"}))

    @property
    def reach(self) -> int:
        """How many days after its first a row's trace may go on."""
        return self.group.days if self.group else 0

    @property
    def dimensions(self) -> dict[str, list[str]]:
        """The columns of each breakdown, by its name."""
        lists = ([own] if isinstance(own, str) else own for own in self.segments)
        return {crossed(columns): columns for columns in lists}

    @property
    def segment_columns(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.dimensions.values() for name in own))
