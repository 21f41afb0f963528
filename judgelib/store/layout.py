"""The paths that other packages need. No module outside this package spells one."""

import re
from datetime import date
from typing import NamedTuple

ALIGNMENTS = "alignments"
BATCHES = "batches"
CACHE = "cache"
JUDGES = "judges"
LABEL_JOURNAL = "labels/journal"
PINS = "labels/examples"
QUARANTINE = "quarantine"
SPEND = "spend"
STAGING = ".staging"
UNSENT = "alerts/unsent"
VERDICTS = ("tallies", "verdicts")  # every count of a day, and a copy of the published one
RECOVERABLE = (CACHE, QUARANTINE, "tallies")  # what judging a day again would bring back

_VERSIONED = re.compile(
    r"(?:(?:quarantine/)?cache|batches|(?:tallies|drift)/[^/]+)/(v_[0-9a-f]+)/([^/]*)"
)


class Place(NamedTuple):
    """What a file's path says about it."""

    kind: str  # the folder at the top of the store
    version: str | None  # of the judge
    partition: str | None  # of the cache


def place_of(path: str) -> Place:
    kind, found = path.partition("/")[0], _VERSIONED.match(path)
    return Place(kind, found[1] if found else None, found[2] if found and kind == "cache" else None)


def day_of(path: str) -> date | None:
    found = re.search(r"/dt=(\d{4}-\d\d-\d\d)(/|$)", path)
    return date.fromisoformat(found[1]) if found else None


def judge_path(version: str) -> str:
    return f"{JUDGES}/{version}.json"


def judge_version(path: str) -> str:
    return path.removeprefix(f"{JUDGES}/").removesuffix(".json")


def origin_path(criterion: str) -> str:
    return f"origins/{criterion}.json"


def pins_folder(criterion: str, settings: str) -> str:
    return f"{PINS}/{criterion}/{settings}"


def receipt_path(day: date, criterion: str, version: str, kind: str) -> str:
    return f"alerts/dt={day}/{criterion}/{version}.{kind}.json"
