"""What the label store adds to an id that stands for several texts, or recurs on other days."""

import re
from collections.abc import Iterator
from datetime import date
from itertools import count
from typing import NamedTuple

_PARTS = re.compile(r"(.*?)(#[0-9a-f]{8})?(@\d{4}-\d\d-\d\d(?:~\d+)?)?", re.DOTALL)


class ItemId(NamedTuple):
    """A row's id, and the suffixes that follow it in an item's. Either may be blank."""

    stem: str
    hash: str
    day: str


def split_id(item_id: str) -> ItemId:
    parts = _PARTS.fullmatch(item_id)
    assert parts
    return ItemId(*parts.groups(""))


def row_ids(item_id: str) -> set[str]:
    """Those that an item may be named for, since a row's own id may end as a suffix does."""
    stem, hash_, _ = split_id(item_id)
    return {item_id, stem + hash_, stem}


def hashed_id(id_: str, text_digest: str) -> str:
    return f"{id_}#{text_digest[:8]}"


def dated_ids(id_: str, day: date | None) -> Iterator[str]:
    """Without end, to be tried in turn."""
    yield f"{id_}@{day}"
    yield from (f"{id_}@{day}~{n}" for n in count(2))
