"""Finding and erasing what judges said of some rows, in the cache and in the verdict files.

The cache knows a row by its key, and a verdict file by its id. What joins them is the verdict that
both hold, as a hash: its `mark`. A reply loses its body and its reasoning, and keeps its label, so
that counts stay and nothing is bought again.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial

import polars as pl

from judgelib.forgetting.edits import Edit, Files
from judgelib.judge.reply import Verdict
from judgelib.store import layout
from judgelib.store.bucket import Entry
from judgelib.store.cache import CHECK, ERASED, successor_path
from judgelib.store.forgotten import ForgottenIds, Unfinished

_MARK = pl.struct(*Verdict._fields).hash().alias("mark")
_HAS_BODY = (pl.col("reply") != ERASED).fill_null(False)
_HAS_REASONING = pl.col("reasoning").is_not_null()
_REPLIES = {"key": pl.Binary, "mark": pl.UInt64}
_ROWS = {"id": pl.String, "mark": pl.UInt64}


@dataclass
class Place:
    """One judge version's replies and verdicts of one day, of checks, or of labelled items."""

    version: str
    day: date | None
    is_of_checks: bool
    replies: list[Entry] = field(default_factory=list)
    verdicts: list[Entry] = field(default_factory=list)


Claims = Callable[[Place], Iterable[list[bytes]] | None]
"""The keys of the rows that may need a place's replies, in batches; None to spare them all."""


class Replies:
    """All the store's replies and verdicts. It holds the keys and marks of one place at a time."""

    def __init__(self, files: Files, job: Unfinished) -> None:
        self._files, self._job, self._ids = files, job, ForgottenIds(frozenset(job.ids))
        places: dict[tuple[str, date | None, bool], Place] = {}

        def place(version: str, file: Entry) -> Place:
            key = version, layout.day_of(file.path), layout.place_of(file.path).partition == CHECK
            return places.setdefault(key, Place(*key))

        for file in files.store.files(layout.CACHE, ".parquet"):
            place(layout.place_of(file.path).version or "", file).replies.append(file)
        for folder in layout.VERDICTS:
            for file in files.store.files(folder, ".parquet"):
                place(self._version_of(file), file).verdicts.append(file)
        self.places = list(places.values())

    def trace(self) -> set[str]:
        """Add to the job the keys that the rows' verdicts lead to, and return those rows' ids."""
        found, doubtful = set[str](), []
        for place in filter(self._names_any, self.places):
            rows, replies = self._rows(place), self._replies(place)
            own, kept = rows.drop_nulls("id"), rows.filter(pl.col("id").is_null())["mark"]
            found.update(own["id"])
            matches = replies.group_by("mark").agg(pl.col("key").unique())
            matches = matches.join(own.group_by("mark").len(), on="mark")
            for keys, count, is_shared in matches.select("key", "len", _among("mark", kept)).rows():
                keys = {key.hex() for key in keys}
                if len(keys) == 1 or not is_shared:
                    self._job.keys |= keys
                else:
                    doubtful.append((place.version, keys, count))
        for version, keys, count in doubtful:
            if len(keys & self._job.keys) < count:
                self._job.lookalikes.setdefault(version, set()).update(keys)
        return found

    def edits(self, claims: Claims) -> Iterator[Edit]:
        """In each place the verdicts come first, since it is the cache that leads to them."""
        is_theirs = _among("key", _as_keys(self._job.keys))
        for place in self.places:
            if place.version in self._job.quoting:
                yield from self._edit_verdicts(place, pl.lit(True))
                yield from self._edit_replies(place, pl.lit(True))
                continue
            rows, replies = self._rows(place), self._replies(place)
            own, kept = rows.drop_nulls("id")["mark"], rows.filter(pl.col("id").is_null())["mark"]
            # Another row has such a verdict since it shares the reply, unless other texts got it.
            theirs, others = replies.filter(is_theirs), replies.filter(~is_theirs)
            marks = pl.concat([own, theirs["mark"]]).to_frame().join(others, on="mark", how="anti")
            if len(own) or len(marks):
                yield from self._edit_verdicts(place, _MARK.is_in(marks["mark"].implode()))
            unclaimed = self._unclaimed(place, others, kept, claims)
            if len(theirs) or len(unclaimed) or place.version in self._job.lookalikes:
                yield from self._edit_replies(place, is_theirs | _among("key", unclaimed))

    def _unclaimed(
        self, place: Place, replies: pl.DataFrame, kept: pl.Series, claims: Claims
    ) -> pl.Series:
        """Replies that no verdict holds and no row needs. Nothing says whose they were."""
        counted = replies.filter(_among("mark", kept))["key"]
        left = replies.filter(~_among("key", counted)).select("key")
        if left.is_empty() or (batches := claims(place)) is None:
            return left["key"].clear()
        for keys in batches:
            left = left.filter(~_among("key", pl.Series(keys, dtype=pl.Binary)))
        return left["key"]

    def _edit_verdicts(self, place: Place, is_erased: pl.Expr) -> Iterator[Edit]:
        is_named = self._ids.has("id")
        columns = [pl.when(~is_named).then("id"), pl.when(~is_named & ~is_erased).then("reasoning")]
        for file in place.verdicts:
            if count := self._count(file, is_named | (is_erased & _HAS_REASONING)):
                rewrite = partial(self._files.rewrite, file, file.path, columns)
                yield Edit(file.path, "verdicts", count, rewrite)

    def _edit_replies(self, place: Place, is_erased: pl.Expr) -> Iterator[Edit]:
        lookalikes = _as_keys(self._job.lookalikes.get(place.version, ()))
        loses_body = _HAS_BODY & (is_erased | _among("key", lookalikes))
        columns = [
            pl.when(loses_body).then(pl.lit(ERASED)).otherwise("reply").alias("reply"),
            pl.when(~is_erased).then("reasoning"),
        ]
        for file in place.replies:
            if count := self._count(file, loses_body | (is_erased & _HAS_REASONING)):
                # Under its old name, a reader who had listed its old size would find it damaged.
                rewrite = partial(self._files.rewrite, file, successor_path(file.path), columns)
                yield Edit(file.path, "replies", count, rewrite)

    def _count(self, file: Entry, is_changed: pl.Expr) -> int:
        """Zero for a damaged file, which cannot be written again."""
        count = sum(frame.filter(is_changed).height for frame in self._files.frames(file))
        return 0 if file.path in self._files.damaged else count

    def _names_any(self, place: Place) -> bool:
        frames = (frame for file in place.verdicts for frame in self._files.frames(file, ["id"]))
        return any(frame.filter(self._ids.has("id")).height for frame in frames)

    def _rows(self, place: Place) -> pl.DataFrame:
        """The distinct marks of its verdicts, with an id where that is one to forget."""
        found = pl.DataFrame(schema=_ROWS)
        for file in place.verdicts:
            frames = self._files.frames(file, ["id", *Verdict._fields])
            rows = (f.select(pl.when(self._ids.has("id")).then("id"), _MARK) for f in frames)
            found = pl.concat([found, *rows]).unique()
        return found

    def _replies(self, place: Place) -> pl.DataFrame:
        columns = ["key", *Verdict._fields]
        frames = (frame for file in place.replies for frame in self._files.frames(file, columns))
        found = (frame.select("key", _MARK) for frame in frames)
        return pl.concat([pl.DataFrame(schema=_REPLIES), *found])

    def _version_of(self, file: Entry) -> str:
        """The path of a published copy does not say."""
        named = (frame.item(0, 0) for frame in self._files.frames(file, ["judge_version"]))
        return layout.place_of(file.path).version or next(named, "")


def _as_keys(digits: Iterable[str]) -> pl.Series:
    return pl.Series(list(map(bytes.fromhex, digits)), dtype=pl.Binary)


def _among(column: str, values: pl.Series) -> pl.Expr:
    return pl.col(column).is_in(values.implode())
