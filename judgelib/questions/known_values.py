"""The columns that a question may name, and their values, to offer in a form."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError, suggest
from judgelib.judge.template import compile_template
from judgelib.logs.index import redactor_of
from judgelib.questions.columns import MOST_VALUES, Candidates
from judgelib.questions.judged_day import JudgedDay
from judgelib.questions.query import Query, criteria_asked
from judgelib.questions.slices import Slicing, uncrossed
from judgelib.store.bucket import Bucket
from judgelib.store.metrics import published_days


def known_values(config: Config, period: Period, criterion: str | None) -> dict[str, list[str]]:
    """The period's segments, and then what a sample of its newest day shows of other columns.

    A column of many values, or of traces, is given none.
    """
    queries = (Query(config, name, Slicing()) for name in criteria_asked(config, criterion))
    query = next((own for own in queries if own.published(period)), None)
    days = [basis.counted for basis in query.published(period)] if query else []
    found = defaultdict[str, set[str]](set)
    for dimension, segment in {counts[:2] for day in days for counts in day.counts[1:]}:
        columns = uncrossed(dimension)
        for column, value in zip(columns, uncrossed(segment, len(columns)), strict=True):
            found[column].add(value)
    redactor, known = redactor_of(config.logs, config.redact), dict(sorted(found.items()))
    with suppress(InputError):  # The logs may have expired.
        if query:
            fragments = JudgedDay(config, days[-1]).fragments
            templates = [compile_template(own.input) for own in config.criteria.values()]
            templates.append(query.judge(days[-1].version).template)
            few = Candidates(config, templates, [fragments]).values
            names = [name for own in fragments[:1] for name in own.columns]
            known |= few | {name: set() for name in names if name not in few and name not in found}
    return {
        column: sorted({redactor.name(value, column) for value in sorted(values)[:MOST_VALUES]})
        for column, values in known.items()
        if redactor.name(column) == column
    }


def require_few_values(
    config: Config, period: Period, criterion: str | None, columns: Iterable[str]
) -> None:
    """For the server. Figures by an id or a text would show traces, and single rows' verdicts."""
    columns = [name for name in columns if name not in config.logs.segment_columns]
    if columns and any(day in period for day in published_days(Bucket(config.store))):
        fit = [name for name, own in known_values(config, period, criterion).items() if own]
        if refused := [name for name in columns if name not in fit]:
            raise InputError(
                f"{refused[0]!r} is no segment, nor a column in which the logs show a few short "
                f"values. Only the commands group by others. {suggest(refused[0], fit)}"
            )
