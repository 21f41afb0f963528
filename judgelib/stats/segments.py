"""True pass rates for the segments of one breakdown, where the judge may differ between them."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import polars as pl

from judgelib.errors import InputError
from judgelib.stats.counts import Confusion, Observed, accuracy, check_counts, tail_of
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_segments, fit_whole

_CHUNK = 64  # rows; fewer are not worth a thread
_THREADS = 2  # About half of a row's time holds the GIL, so more would only queue for it.


def estimate_segments(
    frame: pl.DataFrame,
    *,
    confidence: float = 0.95,
    seed: int = 0,
    workers: int | None = None,
    baselines: Sequence[str] = (),
) -> pl.DataFrame:
    """Add estimate, ci_low, ci_high, status and method to a frame with one row for each segment.

    `frame` has segment, passed, judged, tp, fn, tn, fp and optionally unjudged. A segment's TPR is
    drawn from Beta(κμ + tp, κ(1 - μ) + fn), where μ and κ are learned from all the rows' labels;
    TNR alike. The interval is the posterior of the segment's rate given those.
    A row with nothing judged lends its labels, and gets the status `no_data`.

    For each name B in `baselines`, the columns B_passed, B_judged and B_unjudged (null with no
    baseline) give B, B_low and B_high: the paired change since then.

    Neither the order of the rows nor the number of `workers` (threads) changes any figure.
    """
    tail = tail_of(confidence)
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    tests = _tests(frame)
    today = _observed(frame, "")
    earlier = [_observed(frame, f"{name}_") for name in baselines]
    test = Confusion(*frame.select(Confusion._fields).sum().row(0))
    fit_of = fit_segments(tests, fit_whole(Evidence(test), IntervalOptions(tail, seed)))

    def figures(row: int) -> list[float | str | None]:
        fit = fit_of(tests[row])
        rate = fit.rate(today[row])
        found: list[float | str | None] = [rate.estimate, rate.ci_low, rate.ci_high]
        found += [rate.status, rate.method]
        for past in earlier:
            change = fit.change(past[row], today[row])
            found += [change.estimate, change.ci_low, change.ci_high]
        return found

    rows = map_rows(figures, frame.height, workers)
    schema = {
        **dict.fromkeys(("estimate", "ci_low", "ci_high"), pl.Float64),
        **dict.fromkeys(("status", "method"), pl.String),
        **{name + end: pl.Float64 for name in baselines for end in ("", "_low", "_high")},
    }
    return frame.with_columns(pl.DataFrame(rows, schema=schema, orient="row").get_columns())


def map_rows[T](figures: Callable[[int], T], count: int, workers: int | None = None) -> list[T]:
    """The figures of each row by its number, on several threads where there are many."""

    def chunk(start: int) -> list[T]:
        return [figures(row) for row in range(start, min(start + _CHUNK, count))]

    if count <= _CHUNK:
        return chunk(0)
    with ThreadPoolExecutor(workers or _THREADS) as threads:
        return list(chain.from_iterable(threads.map(chunk, range(0, count, _CHUNK))))


def _tests(frame: pl.DataFrame) -> list[Evidence]:
    tests = []
    for segment, *counts in _rows(frame, Confusion._fields):
        tests.append(Confusion(*counts))
        try:
            check_counts(**tests[-1]._asdict())
        except InputError as error:
            raise InputError(f"Segment {segment!r}: {error}") from None
    if tests:
        accuracy(Confusion.total(*tests))
    return list(map(Evidence, tests))


def _rows(frame: pl.DataFrame, columns: Sequence[str]) -> Iterable[tuple[float, ...]]:
    names = ("segment", *columns)
    if missing := [name for name in names if name not in frame.columns]:
        raise InputError(f"The frame of segments lacks these columns: {', '.join(missing)}.")
    return zip(*(frame[name].to_list() for name in names), strict=True)


def _observed(frame: pl.DataFrame, prefix: str) -> list[Observed]:
    columns = [prefix + name for name in Observed._fields]
    period = []
    for segment, *counts in _rows(frame, columns if columns[2] in frame.columns else columns[:2]):
        period.append(Observed(*(count or 0 for count in counts) if prefix else counts))
        try:
            period[-1].check()
        except InputError as error:
            raise InputError(f"Segment {segment!r}: {prefix}{error}") from None
    return period
