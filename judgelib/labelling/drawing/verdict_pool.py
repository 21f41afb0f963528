"""A random pool of some days' verdicts, of bounded size, in which a rare verdict is kept whole."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from judgelib.errors import InputError
from judgelib.labelling.drawing.published import PublishedDay
from judgelib.store.bucket import Bucket
from judgelib.store.formats import DamagedFile
from judgelib.store.verdicts import verdict_batches

GONE = "no longer whole in the logs"
MOST_JOINED = 200_000  # of a day's rows, where several criteria's verdicts are put side by side


class Aim(NamedTuple):
    """The comparison that a draw is for."""

    id: str
    rows: Callable[[date], Iterable[pl.DataFrame]]  # a day's verdicts, each with its `side`


def label_of(name: str) -> str:
    """The column of a criterion's verdicts."""
    return f"label of {name}"


def model_of(name: str) -> str:
    return f"model of {name}"


class VerdictPool:
    """The luckiest rows of each side and each combination of verdicts."""

    def __init__(self, names: Sequence[str], each: int, aim: Aim | None) -> None:
        self._names, self._each, self._aim = names, each, aim
        self.stratum = ["side", *map(label_of, names)]
        texts = dict.fromkeys(["id", *map(label_of, names), *map(model_of, names)], pl.String())
        others = {"day": pl.Date(), "weight": pl.Float64(), "luck": pl.Float64(), "side": pl.Int8()}
        self.rows = pl.DataFrame(schema={**texts, **others})
        self._seen = Counter[tuple[object, ...]]()

    @property
    def is_thinned(self) -> bool:
        return self._seen.total() > len(self.rows)

    def add_day(
        self,
        store: Bucket,
        day: date,
        published: Mapping[str, PublishedDay],
        random: np.random.Generator,
    ) -> str | None:
        """All of the day or, with the reason, none of it."""
        rows, seen = self.rows, Counter[tuple[object, ...]]()
        has_verdict = pl.any_horizontal(pl.col(*map(label_of, published)).is_not_null())
        absent = [name for name in self._names if name not in published]
        lacking = dict.fromkeys([*map(label_of, absent), *map(model_of, absent)])
        try:
            for batch in self._batches(store, day, published, random):
                judged = batch.drop_nulls("id").filter(has_verdict)
                new = judged.with_columns(day=day, luck=pl.Series(random.random(len(judged))))
                new = new.with_columns(**lacking).select(rows.columns).cast(rows.schema)
                seen.update({row[:-1]: row[-1] for row in new.group_by(self.stratum).len().rows()})
                if len(rows := pl.concat([rows, new])) > 4 * self._each * len(self._seen | seen):
                    rows = self._thinned(rows)
        except DamagedFile as error:
            return f"unreadable: {error}".rstrip(".")
        except InputError:  # from an aim, which reads the logs
            return GONE
        self.rows = self._thinned(rows)
        self._seen += seen
        return None if seen else "without a verdict"

    def weighted_rows(self) -> pl.DataFrame:
        """Each also stands for the rows of its verdicts that were not kept."""
        strata = self.rows.select(self.stratum).rows()
        seen = pl.Series([self._seen[own] for own in strata], dtype=pl.Int64)
        return self.rows.with_columns(weight=pl.col("weight") * seen / pl.len().over(self.stratum))

    def _batches(
        self,
        store: Bucket,
        day: date,
        published: Mapping[str, PublishedDay],
        random: np.random.Generator,
    ) -> Iterable[pl.DataFrame]:
        if len(published) > 1:
            has_rows = all(own.n_sampled for own in published.values())
            return [_side_by_side(store, published, random)] if has_rows else []
        ((name, own),) = published.items()
        return _named(name, self._aim.rows(day)) if self._aim else _verdicts(store, name, own)

    def _thinned(self, rows: pl.DataFrame) -> pl.DataFrame:
        rank = pl.col("luck").rank("ordinal", descending=True).over(self.stratum)
        return rows.filter(rank <= self._each)


def _side_by_side(
    store: Bucket, published: Mapping[str, PublishedDay], random: np.random.Generator
) -> pl.DataFrame:
    """The rows that every criterion sampled. Samples nest, so the greatest weight is the row's."""
    (name, smallest), *others = sorted(published.items(), key=lambda own: own[1].n_sampled)
    share = min(MOST_JOINED / smallest.n_sampled, 1)
    is_kept = pl.col("id").hash(int(random.integers(2**32))) / 2.0**64 <= share
    rows = [batch.filter(is_kept) for batch in _verdicts(store, name, smallest)]
    for name, own in others:
        known = pl.concat(rows)
        rows = [
            known.join(batch.filter(is_kept).drop("side"), "id", maintain_order="left")
            .with_columns(weight=pl.max_horizontal("weight", "weight_right"))
            .drop("weight_right")
            for batch in _verdicts(store, name, own)
        ]
    return pl.concat(rows).with_columns(pl.col("weight") / share)


def _verdicts(store: Bucket, name: str, day: PublishedDay) -> Iterable[pl.DataFrame]:
    batches = verdict_batches(store, day.verdicts_path, ["id", "label", "model", "weight"])
    return _named(name, (batch.with_columns(side=0) for batch in batches))


def _named(name: str, batches: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
    return (batch.rename({"label": label_of(name), "model": model_of(name)}) for batch in batches)
