"""What `init` guessed."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

MOST_SEGMENTS, MOST_VALUES = 3, 20


@dataclass(frozen=True)
class Proposal:
    """The columns that `init` guessed for each role."""

    id: str
    time: str
    segments: list[str]
    cluster: str | None
    text: list[str]
    json_text: list[str]  # those of `text` whose text is quoted as JSON
    latest_day: date | None
    source: str | None = None  # what was recognised, if several rows make a trace
    group: dict[str, Any] | None = None  # this and the next three are the keys under `logs`
    version: str | None = None
    where: str | None = None
    derive: dict[str, str] = field(default_factory=dict)
    environments: list[str] = field(default_factory=list)
