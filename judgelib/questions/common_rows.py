"""Which of a judged day's rows have one of its common texts. Verdicts do not say."""

from collections import Counter
from collections.abc import Iterator
from math import isclose

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.days.batch import text_columns
from judgelib.days.keys import text_keys
from judgelib.logs.traces import read_items
from judgelib.questions.judged_day import JudgedDay
from judgelib.redaction.redactor import Found
from judgelib.store.day_counts import DayCounts
from judgelib.store.verdicts import verdict_batches

_REPLY_COLUMNS = ["reasoning", "input_tokens"]
_REPLY = pl.struct("label", *_REPLY_COLUMNS).hash()


def marked_rows(
    day: JudgedDay, counted: DayCounts, criterion: ResolvedCriterion
) -> Iterator[pl.DataFrame]:
    """The day's `rows`, with `common`: the place of a row's text in `common_texts`, or null.

    A text's rows share one reply. Texts are read again only where others have that reply too.
    """
    if not (texts := counted.common_texts):
        yield from (rows.with_columns(common=pl.lit(None, pl.UInt32)) for rows in day.rows())
        return
    by_reply = _own_replies(day, counted)
    others = {n: text for n, text in enumerate(texts) if n not in by_reply.values()}
    by_key = pl.DataFrame(
        [(int(text.key, 16), n) for n, text in others.items()],
        {"key": pl.UInt128, "found": pl.UInt32},
        orient="row",
    )
    is_unsure = pl.col("common").is_null() & pl.col("label").is_in(
        [t.label for t in others.values()]
    )
    for rows in day.rows(_REPLY_COLUMNS):
        common = _REPLY.replace_strict(by_reply, default=None, return_dtype=pl.UInt32)
        rows = rows.with_columns(common=common).drop(_REPLY_COLUMNS)
        if len(unsure := rows.filter(is_unsure)):
            found = _keys(day, criterion, unsure).join(by_key, "key").drop("key")
            rows = rows.join(found, "position", "left")
            rows = rows.with_columns(common=pl.coalesce("common", "found")).drop("found")
        yield rows


def _own_replies(day: JudgedDay, counted: DayCounts) -> dict[int, int]:
    """For each reply that one common text has and no other row, that text's place."""

    def verdicts() -> Iterator[pl.DataFrame]:
        columns = ["id", "label", "weight", *_REPLY_COLUMNS]
        for batch in verdict_batches(day.store, counted.verdicts_path, columns):
            yield batch.drop_nulls("label").select("id", "weight", reply=_REPLY)

    places = {text.id: number for number, text in enumerate(counted.common_texts)}
    replies, total, weights = dict[int, int](), 0.0, Counter[int]()
    for rows in verdicts():
        total += float(rows["weight"].sum())
        named = rows.filter(pl.col("id").is_in(list(places)))
        replies |= {reply: places[id_] for id_, _, reply in named.iter_rows()}
    for rows in verdicts():
        alike = rows.filter(
            pl.col("reply").is_in(pl.Series(list(replies), dtype=pl.UInt64).implode())
        )
        weights.update(dict(alike.group_by("reply").agg(pl.sum("weight")).iter_rows()))
    return {
        reply: place
        for reply, place in replies.items()
        if isclose(weights[reply], counted.common_texts[place].shares[0][2] * total)
    }


def _keys(day: JudgedDay, criterion: ResolvedCriterion, rows: pl.DataFrame) -> pl.DataFrame:
    batches = read_items(day.fragments, text_columns(day.fragments, [criterion]), rows)
    return pl.concat(
        text_keys(criterion.judge.render(table, Found())).select("key", position=positions)
        for positions, table in batches
    )
