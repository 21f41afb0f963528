"""The rows that broke, with their traces, which are read again a batch at a time."""

from collections.abc import Iterator

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.logs.index import redactor_of
from judgelib.questions.check.checked_file import CheckedFile
from judgelib.questions.check.judging import row_name
from judgelib.questions.check.results import BrokenRow
from judgelib.questions.check.summary import shortened
from judgelib.redaction.redactor import Found

COLUMNS = "criterion", "id", "baseline_label", "label", "reasoning", "baseline_trace", "trace"
_MOST_LISTED = 100


class BrokenRows:
    """From some pairs `side_by_side`. A forgotten row is counted, and never shown."""

    def __init__(self, config: Config, criterion: ResolvedCriterion, pairs: pl.DataFrame) -> None:
        self._judge = criterion.judge
        shown = pairs.filter(~pl.col("is_forgotten"), ~pl.col("is_forgotten_before"))
        redactor = redactor_of(config.logs, config.redact)
        reasons = [redactor.value(text, Found()) for text in shown["reasoning"]]
        self._rows = shown.select(
            "row",
            "row_before",
            "label",
            criterion=pl.lit(criterion.name),
            id=row_name(),
            baseline_label="label_before",
            reasoning=pl.Series(reasons, dtype=pl.String),
        )

    def listed(self, candidate: CheckedFile) -> list[BrokenRow]:
        return [
            BrokenRow(id_, before, after, reasoning, shortened(trace))
            for rows in self._with_traces(candidate, _MOST_LISTED)
            for id_, before, after, reasoning, trace in rows.select(
                *COLUMNS[1:5], "trace"
            ).iter_rows()
        ]

    def whole(self, baseline: CheckedFile, candidate: CheckedFile) -> Iterator[pl.DataFrame]:
        for rows in self._with_traces(candidate):
            old = pl.concat(baseline.texts(self._judge, rows["row_before"]))
            old = old.select(row_before="row", baseline_trace="trace")
            yield rows.join(old, "row_before", maintain_order="left").select(COLUMNS)

    def _with_traces(
        self, candidate: CheckedFile, most: int | None = None
    ) -> Iterator[pl.DataFrame]:
        for texts in candidate.texts(self._judge, self._rows["row"].sort()[:most]):
            yield texts.join(self._rows, "row", maintain_order="left")
