"""Drops and shifts in the mix, as sentences."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from judgelib.alerts.drops import BASELINE
from judgelib.metrics.mix_shifts import MixShift
from judgelib.questions.slices import uncrossed
from judgelib.stats.change import Change
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.explanations import SafeCause

_NAMED_SEGMENTS = 3
Shown = Callable[[str, str], str]  # how a dimension's segment is spelt


def as_published(_dimension: str, segment: str) -> str:
    return segment


def describe_drops(rows: pl.DataFrame, shown: Shown) -> str:
    first = rows.head(_NAMED_SEGMENTS + (not rows["is_segment"][0]))
    falls = [_fall(row, shown) for row in first.iter_rows(named=True)]
    falls += [f"and {more:,} more"] if (more := rows.height - first.height) else []
    return f"The rate fell against the week before: {'; '.join(falls)}."


def describe_mean_drops(changes: Mapping[tuple[str, str], Change], shown: Shown) -> str:
    first = list(changes.items())[: _NAMED_SEGMENTS + (WHOLE_DAY in changes)]
    falls = [
        f"{'overall' if part == WHOLE_DAY else _name(*part, shown)} {change.estimate:+.2f} "
        f"({change.ci_low:+.2f} to {change.ci_high:+.2f})"
        for part, change in first
    ]
    falls += [f"and {more:,} more"] if (more := len(changes) - len(first)) else []
    return f"The mean fell against the week before: {'; '.join(falls)}."


def describe_mix(
    shift: MixShift, overall: Mapping[str, Any], has_lowered_rate: bool, shown: Shown
) -> str:
    segment, before, after = shift.grown()
    name = f"the small segments of {shift.dimension}"
    name = name if segment is None else _name(shift.dimension, segment, shown)
    change, low, high = (100 * overall[BASELINE + end] for end in ("", "_low", "_high"))
    rate = "corrected" if has_lowered_rate else "judge's raw"
    return (
        f"The traffic's mix shifted: {name} grew from {before:.1%} to {after:.1%} of the rows. "
        f"That, more than any change within segments, lowered the {rate} rate. The corrected "
        f"change against the week before is {change:+.1f} points ({low:+.1f} to {high:+.1f})."
    )


def describe_cause(cause: SafeCause) -> str:
    name, *others = (
        (f"one value of {column}" if value is None else _name(column, value))
        + f" in {in_row} row" * bool(in_row)
        for column, value, in_row in cause.names
    )
    name += f" (the same rows as {', '.join(others)})" if others else ""
    what = {
        "rate": "got worse",
        "mix": f"went from {cause.share_before:.1%} to {cause.share_after:.1%} of the traffic",
        "new": "is worse than the traffic was before. That column is new on this day",
    }[cause.kind]
    more = " `judgelib why` shows the value." * (cause.names[0].value is None)
    return f"The leading cause is {name}, which {what}.{more}"


def _fall(row: Mapping[str, Any], shown: Shown) -> str:
    name = _name(row["dimension"], row["segment"], shown) if row["is_segment"] else "overall"
    fall, least, most = (-100 * row[BASELINE + end] for end in ("", "_high", "_low"))
    if least > 0:
        return f"{name} by {fall:.1f} points ({least:.1f} to {most:.1f})"
    # The published change also allows for every unjudged row, an outage in the week, and the mix.
    return f"{name} by about {100 * min(row['fall'], 1):.1f} points, against its ordinary days"


def _name(dimension: str, segment: str, shown: Shown = as_published) -> str:
    columns = uncrossed(dimension)
    values = uncrossed(shown(dimension, segment), len(columns))
    return " and ".join(f"{c} '{_plain(v[:60])}'" for c, v in zip(columns, values, strict=True))


def _plain(value: str) -> str:
    """On one line, with nothing that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in value)
