"""`rate`: the corrected rate of any period and slice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date
from itertools import chain

from judgelib import gate
from judgelib.config import Config
from judgelib.dates import Period, Unit
from judgelib.labels.records import span
from judgelib.labels.store import LabelStore
from judgelib.logs.index import redactor_of
from judgelib.metrics.classes import class_figures
from judgelib.metrics.estimate import compute_rows
from judgelib.questions.query import Query, criteria_asked
from judgelib.questions.slices import Slicing
from judgelib.questions.unanswered import NoRows, answer_each
from judgelib.store.bucket import Bucket
from judgelib.store.classes import ClassFigures
from judgelib.store.metrics import Basis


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
    classes: ClassFigures | None = None  # where the criterion has over two labels
    notes: list[str] = field(default_factory=list)

    @property
    def needs_attention(self) -> bool:
        figures = (
            self.classes.figures if self.classes and self.status == gate.NO_PASSING else [self]
        )
        return any(own.estimate is None or own.status in gate.ADVICE for own in figures)


_FROM_THE_ROW = {field.name for field in fields(Rate)} - {"classes"}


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
    """The corrected rate of the rows of which the SQL `where` is true, with no calls.

    A period that has no answer gets a status and a note. If none has any, that is an InputError.
    """
    periods, columns = Period.of(first, last).split(per), [by] if isinstance(by, str) else by
    slicing = Slicing([list(dict.fromkeys(columns))], where)
    labels = LabelStore(Bucket(config.store), config)

    def questions() -> Iterator[tuple[Query, Period]]:
        for name in criteria_asked(config, criterion):
            query = Query(config, name, slicing, labels)
            query.read_together(Period.of(first, last))
            yield from ((query, period) for period in periods)

    def without(asked: tuple[Query, Period], status: str, notes: list[str]) -> list[Rate]:
        query, period = asked
        return [Rate(query.name, period.first, period.last, {}, status, notes=notes)]

    return list(chain(*answer_each(questions(), lambda asked: _rates(*asked), without)))


def _rates(query: Query, period: Period) -> list[Rate]:
    basis, values_of = query.basis(period), query.slicing.values_of
    whole, *segments = basis.counted.counts
    asked = [counts for counts in segments if values_of(counts[:2]) is not None]
    days = span(period.first, period.last)
    if query.slicing.dimensions and not whole.n_rows:
        raise NoRows(f"{query.name!r} is published with no rows for {days}.")
    if query.slicing.dimensions and not asked:
        raise NoRows(
            f"None of the {whole.n_rows:,} rows of {days} is one where {query.slicing.where}. "
            "Text is matched exactly; --by lists the values."
        )
    notes, n_days = query.notes(period), len(query.days(period))
    if skipped := basis.test and basis.test.used.unknown:
        notes.append(f"{skipped:,} drawn rows were skipped or tied, which widens the interval.")
    groups = {counts[:2]: values_of(counts[:2]) or {} for counts in asked or [whole]}
    if query.slicing.where and [counts.n_rows for counts in asked] == [whole.n_rows]:
        asked, groups = [], {whole[:2]: groups[asked[0][:2]]}  # every label is one of this slice
    elif asked and _labels_lack_the_columns(basis):
        notes.append(
            "Most labels lack the question's columns, so they say little of the judge in a slice. "
            "Draw some with `judgelib labels sample`."
        )
    basis = replace(basis, counted=replace(basis.counted, counts=[whole, *asked]))
    classes = class_figures(basis, list(groups))
    rates, redactor = [], redactor_of(query.config.logs, query.config.redact)
    for row in compute_rows(basis):
        if (group := groups.get(part := (row["dimension"], row["segment"]))) is None:
            continue
        statuses = [row["status"], *(f.status for f in (classes[part].figures if classes else ()))]
        advice = dict.fromkeys(filter(None, map(gate.ADVICE.get, statuses)))
        rates.append(
            Rate(
                query.name,
                period.first,
                period.last,
                # A stored segment may be older than a `redact` rule.
                {column: redactor.name(value, column) for column, value in group.items()},
                n_days=n_days,
                judge_version=basis.counted.version,
                classes=classes.get(part),
                notes=[*notes, *advice],
                **{name: row[name] for name in _FROM_THE_ROW & row.keys()},
            )
        )
    return rates


def _labels_lack_the_columns(basis: Basis) -> bool:
    sizes = Counter[bool]()
    for _, segment, evidence in basis.test.readings[0].segments if basis.test else ():
        sizes[segment is None] += round(sum(evidence.by_class) + sum(evidence.by_verdict))
    return sizes[True] > sizes[False]
