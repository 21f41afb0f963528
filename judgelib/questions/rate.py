"""`rate`: the corrected rate of any period and slice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date

from judgelib import gate
from judgelib.config import Config
from judgelib.dates import Period, Unit
from judgelib.errors import InputError
from judgelib.labels.store import LabelStore
from judgelib.metrics.estimate import compute_rows
from judgelib.questions.query import Query, criteria_asked
from judgelib.questions.slices import Slicing
from judgelib.store.bucket import Bucket


@dataclass(frozen=True)
class Rate:
    """One criterion's figures for one period and group. Where one is None, `status` says why."""

    criterion: str
    first: date
    last: date
    group: dict[str, str]  # its value in each column of `by`
    status: str
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    raw_rate: float | None = None
    n_days: int = 0  # that are published
    n_rows: int = 0
    n_judged: int = 0
    n_unjudged: int = 0
    judge_version: str | None = None
    notes: list[str] = field(default_factory=list)


_FROM_THE_ROW = {field.name for field in fields(Rate)}


def rate(
    config: Config,
    first: date | str,
    last: date | str | None = None,
    *,
    per: Unit | None = None,
    by: Sequence[str] = (),
    where: str | None = None,
    criterion: str | None = None,
) -> list[Rate]:
    """The corrected rate of the rows of which the SQL `where` is true, with no calls."""
    period, slicing = Period.of(first, last), Slicing([by], where)
    labels, found = LabelStore(Bucket(config.store), config), list[Rate]()
    for name in criteria_asked(config, criterion):
        query = Query(config, name, slicing, labels)
        for part in period.split(per):
            found += rates_of(query, part)
    if not found:
        raise InputError("No row.")
    return found


def rates_of(query: Query, period: Period) -> Iterator[Rate]:
    basis, values_of = query.basis(period), query.slicing.values_of
    whole, *segments = basis.counted.counts
    asked = [counts for counts in segments if values_of(counts[:2]) is not None]
    basis = replace(basis, counted=replace(basis.counted, counts=[whole, *asked]))
    for row in compute_rows(basis):
        if (group := values_of((row["dimension"], row["segment"]))) is not None:
            yield Rate(
                query.name,
                period.first,
                period.last,
                group,
                n_days=len(query.days(period)),
                judge_version=basis.counted.version,
                notes=list(filter(None, [gate.ADVICE.get(row["status"])])),
                **{name: row[name] for name in _FROM_THE_ROW & row.keys()},
            )
