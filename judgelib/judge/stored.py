"""Which of a judge's stored replies count. Every look-up in the cache goes through here."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import polars as pl
import pyarrow as pa

from judgelib.gathering import gather
from judgelib.judge.failures import Remedy, classify_broken
from judgelib.judge.prompt import Judge
from judgelib.judge.reply import (
    PARSER_VERSION,
    TRANSIENT,
    Outcome,
    ReplyParser,
    Verdict,
    decode_completion,
)
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.cache import GOLD, SCHEMA, Cache, Parser

NO_REPLIES = pl.DataFrame(SCHEMA.empty_table())
_JOINED_BYTES = 8 << 20


@dataclass(frozen=True)
class Identity:
    """What tells the judge that was calibrated from another that answers under its name."""

    models: tuple[str, ...] = ()  # as replies name them; any, if there are none
    other_periods: tuple[tuple[datetime, datetime], ...] = ()  # in which another answered

    def is_other_model(self, model: str | None) -> bool:
        return bool(model and self.models and model not in self.models)


class StoredReplies:
    """A judge's cache, less the replies that are no answer of that judge about their row."""

    def __init__(self, store: Bucket, judge: Judge, identity: Identity) -> None:
        self.cache, self.identity = cache_of(store, judge), identity
        self._columns = ["key", "outcome", "model"]
        self._counts = ~pl.col("outcome").is_in(list(map(str, TRANSIENT)))
        if identity.models:
            self._counts &= pl.col("model").is_in(["", *identity.models]).fill_null(True)
        for start, end in identity.other_periods:
            self._columns = ["key", "outcome", "model", "bought_at"]
            self._counts &= ~pl.col("bought_at").is_between(start, end, closed="right")

    def read(self, files: Sequence[Entry], columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The key and these columns of the replies in some cache files, oldest first."""
        needed = list(dict.fromkeys([*self._columns, *columns]))
        tables = self.cache.read_files(files, needed)
        for group in gather(tables, lambda table: table.nbytes, _JOINED_BYTES):
            yield pl.DataFrame(pa.concat_tables(group)).filter(self._counts).select("key", *columns)

    def find(self, partition: str, keys: Collection[bytes]) -> pl.DataFrame:
        """The replies that answer a few keys, whole."""
        is_wanted = pl.col("key").is_in(pl.Series(list(keys), dtype=pl.Binary).implode())
        while True:
            with suppress(FileNotFoundError):  # merged into a file that the next listing shows
                files = self.cache.files(partition)
                if partition != GOLD and not any(
                    found.filter(is_wanted).height for found in self.read(files, [])
                ):
                    files = []  # a day may hold millions, whose other columns are slow to read
                frames = self.read(files, SCHEMA.names[1:])
                found = pl.concat([NO_REPLIES, *(frame.filter(is_wanted) for frame in frames)])
                return answers(found, ["key"])


def answers(replies: pl.DataFrame, same: Sequence[str]) -> pl.DataFrame:
    """Of the replies to one text, given oldest first: the oldest with a label, else the oldest."""
    if replies["label"].has_nulls():
        replies = replies.sort(pl.col("label").is_null(), maintain_order=True)
    return replies.unique(same, keep="first")


def cache_of(store: Bucket, judge: Judge) -> Cache:
    return Cache(store, judge.version, Parser(PARSER_VERSION, partial(_reread, judge)))


def _reread(judge: Judge, table: pa.Table) -> pa.Table:
    """The verdicts that today's rules give for replies that an earlier parser read."""
    if judge.function:  # its answers were never parsed
        return table
    parser = ReplyParser(judge.labels)

    def verdict(reply: bytes | None, stored: Verdict) -> Verdict:
        completion = decode_completion(reply) if reply else None
        if completion is None:
            return stored if _is_about_the_row(stored) else Verdict(Outcome.SERVER_ERROR)
        if stored.outcome == Outcome.TOO_LONG:  # the server cut the prompt, and answered
            return stored
        found = parser.parse(completion)
        if found.outcome is Outcome.SERVER_ERROR:
            failure = classify_broken(completion, {})
            return Verdict(failure.outcome) if failure.remedy is Remedy.GIVE_UP else found
        return found

    stored = map(Verdict, *(table[name].to_pylist() for name in Verdict._fields), strict=True)
    verdicts = map(verdict, table["reply"].to_pylist(), stored, strict=True)
    columns = dict(zip(Verdict._fields, zip(*verdicts, strict=True), strict=True))
    return pa.table({name: columns.get(name, table[name]) for name in SCHEMA.names}, SCHEMA)


def _is_about_the_row(stored: Verdict) -> bool:
    """Of an error, only its status and code were kept. These leave no room for quota or account."""
    detail = stored.reasoning or ""
    is_overflow = detail.startswith(("HTTP 400", "HTTP 422", "HTTP 500")) or detail == "HTTP 413"
    return stored.outcome == Outcome.FILTERED or (
        stored.outcome == Outcome.TOO_LONG and is_overflow
    )
