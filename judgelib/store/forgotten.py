"""Which rows `forget` was given, as digests of their ids, and what it has still to erase."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import get_args

import polars as pl
import polars_hash

from judgelib.config.redact import Kind
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.formats import read_record, write_record
from judgelib.store.item_ids import row_ids

_PATH = "forgotten/ids.json"
_DIGITS = 16
# What `redact` leaves of a match in an id.
MASK = re.compile(rf"\[(?:{'|'.join(get_args(Kind))}|redacted):([0-9a-f]{{{_DIGITS}}})\]")


def id_digest(id_: str) -> str:
    """The one that a mask holds, so an id has the same whether or not a rule hides all of it."""
    masked = MASK.fullmatch(id_)
    return masked[1] if masked else hashlib.sha256(id_.encode()).hexdigest()[:_DIGITS]


@dataclass(frozen=True)
class ForgottenIds:
    """Some rows' ids, known only by their digests. `in` is true for their labelled items too."""

    digests: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.digests)

    def __contains__(self, id_: object) -> bool:
        return bool(self.digests_of(str(id_)))

    def digests_of(self, item_id: str) -> frozenset[str]:
        return self.digests.intersection(map(id_digest, row_ids(item_id)))

    def has(self, column: str) -> pl.Expr:
        """For a column of rows' ids, which have no suffixes."""
        if not self:
            return pl.lit(False)
        digests = pl.coalesce(
            pl.col(column).str.extract(f"^{MASK.pattern}$"),
            polars_hash.col(column).chash.sha2_256().str.head(_DIGITS),
        )
        return digests.is_in(pl.Series(list(self.digests)).implode()).fill_null(False)


@dataclass
class Unfinished:
    """All that links some ids to replies. It is stored first, since erasing destroys the links."""

    ids: set[str] = field(default_factory=set)  # digests
    keys: set[str] = field(default_factory=set)  # of their texts, in hex
    # By judge version, the keys of replies that cannot be told from one of theirs.
    lookalikes: dict[str, set[str]] = field(default_factory=dict)
    quoting: set[str] = field(default_factory=set)  # versions that had one as an example
    to_calibrate: dict[str, str] = field(default_factory=dict)  # why, by criterion


@dataclass
class Forgotten:
    """The record of every `forget`. Only one that is `alone` in the store may change it."""

    ids: set[str] = field(default_factory=set)  # digests
    found: set[str] = field(default_factory=set)  # those that the logs or the store had
    unfinished: Unfinished = field(default_factory=Unfinished)


def read_forgotten(store: Bucket) -> Forgotten:
    return read_record(store, _PATH, Forgotten) or Forgotten()


def save_forgotten(store: Bucket, record: Forgotten) -> None:
    write_record(store, _PATH, record)


def unfinished_warnings(store: Bucket) -> list[str]:
    warning = (
        "A `judgelib forget` has not finished, so the store still holds some of its rows' text. "
        "Run it again."
    )
    return [warning] if read_forgotten(store).unfinished.ids else []


def forgotten_ids(store: Bucket) -> ForgottenIds:
    """The rows that must not be sent, drawn or stored again."""
    file = store.stat(_PATH)
    return _ids_in(store.root, file) if file else ForgottenIds()


@lru_cache(maxsize=1)
def _ids_in(root: str, _version: Entry) -> ForgottenIds:
    return ForgottenIds(frozenset(read_forgotten(Bucket(root)).ids))
