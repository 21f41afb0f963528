"""What the report and the day's page both read out of a day's rows of figures."""

from collections.abc import Iterable

from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.config.logs import crossed
from judgelib.logs.index import redactor_of
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.slices import uncrossed
from judgelib.report.published import Row


def segment_values(config: Config, dimension: str, segment: str) -> list[ColumnValue]:
    """One for each column, under today's `redact`: the day may be older than a rule."""
    redactor, columns = redactor_of(config.logs, config.redact), uncrossed(dimension)
    logged = zip(columns, uncrossed(segment, len(columns)), strict=True)
    return [ColumnValue(column, redactor.name(value, column)) for column, value in logged]


def segment_name(config: Config, dimension: str, segment: str) -> str:
    return crossed(own.value for own in segment_values(config, dimension, segment))


def count_failures(criterion: Criterion, row: Row, classes: Iterable[Row]) -> int:
    """As many as `failures` lists, from a row of the metrics and its rows of the classes table."""
    given = {own["label"]: own["n_verdicts"] for own in classes if own["measure"] == "share"}
    passed = row["n_passed"]
    if passed is None or given.keys() == set(criterion.labels):  # Today's `passing` can apply.
        passed = sum(given.get(label, 0) for label in criterion.upper_side)
    left_out = sum(given.get(label, 0) for label in criterion.not_applicable)
    return int(row["n_judged"] - passed - left_out)


def measure_of(criterion: Criterion) -> str:
    """With no `passing`, a scale's mean stands where the rate would."""
    return "pass rate" if criterion.passing else "mean" if criterion.scale else "share"
