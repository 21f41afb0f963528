"""Bringing the verdicts on a check's files together with the labels that count today."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import polars as pl

from judgelib import gate
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.alignment.trials import calibrator_for
from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.dates import yesterday
from judgelib.judge.reply import UNSENT, Outcome
from judgelib.labels.store import LabelStore
from judgelib.metrics.publish import basis_of
from judgelib.questions.check.change import Moved, Pairs
from judgelib.questions.check.counting import CLUSTERINGS, count_rows, with_same_text
from judgelib.questions.check.figures import Inputs
from judgelib.questions.check.judging import JudgedFile
from judgelib.questions.check.pairing import side_by_side, with_missing
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.paired import worth_of_pairs
from judgelib.store.accuracy import Reading
from judgelib.store.day_counts import WHOLE_DAY, CommonText, DayCounts
from judgelib.store.drifts import read_moves
from judgelib.store.metrics import Basis


def moves(criterion: Criterion) -> tuple[pl.Expr, pl.Expr]:
    """Whether a pair broke, and whether it was fixed."""
    passes = {label: float(label in criterion.passing) for label in criterion.applicable}
    before, after = (
        pl.col(column).replace_strict(
            passes if criterion.passing else criterion.scale, default=None, return_dtype=pl.Float64
        )
        for column in ("label_before", "label")
    )
    return (after < before).fill_null(False), (after > before).fill_null(False)


class Corrector:
    """Takes each file as a day that is today, and that no label was drawn from."""

    def __init__(self, config: Config, labels: LabelStore, criterion: ResolvedCriterion) -> None:
        assert criterion.calibration
        self._config, self._criterion = config, criterion
        self._calibrator = calibrator_for(config, labels, criterion.judge, criterion.calibration)
        self._moves = read_moves(labels.store, criterion.judge.version)

    def alone(self, candidate: JudgedFile) -> Inputs:
        return Inputs(self._basis(candidate, with_same_text(candidate.rows)))

    def paired(self, pairs: pl.DataFrame, baseline: JudgedFile, candidate: JudgedFile) -> Inputs:
        old = with_same_text(baseline.rows)
        new = with_same_text(with_missing(pairs, old, candidate.rows))
        before, after = self._basis(baseline, old), self._basis(candidate, new)
        rows = side_by_side(pairs, old, new)
        has_both = pl.col("label").is_not_null() & pl.col("label_before").is_not_null()
        judged = rows.filter(has_both)
        clusters = [*CLUSTERINGS, *(f"{name}_before" for name in CLUSTERINGS)]
        worth = worth_of_pairs(judged, moves(self._criterion.config), clusters)
        cells = judged.group_by("label_before", "label").len().sort(pl.all())
        table = {(a, b): worth * count for a, b, count in cells.iter_rows()}
        unknown = rows.filter(~has_both & ~_is_same_text()).height
        lost, gained = self._moved_shares([before.counted, after.counted], judged)
        unpaired = 1 - pairs["row"].count() / len(candidate.rows)
        paired = Pairs(table, len(judged) / len(rows), unknown / len(rows), lost, gained, unpaired)
        return Inputs(after, before, paired)

    def _basis(self, judged: JudgedFile, rows: pl.DataFrame) -> Basis:
        config, criterion = self._config, self._criterion
        today = yesterday(config.logs.timezone) + timedelta(1)
        counted = replace(
            count_rows(rows, judged.file.segments, criterion.config, today),
            criterion=criterion.name,
            version=criterion.judge.version,
            models=judged.models,
            bought_until=judged.bought_until,
        )
        basis = basis_of(config, criterion, self._calibrator, counted)
        test = basis.test
        assert test
        return replace(
            basis,
            counted=replace(counted, counts=counted.counts[:1]),
            test=replace(
                test, readings=_whole(test.readings), class_readings=_whole(test.class_readings)
            ),
            has_judge_moved=gate.has_judge_moved(counted, self._moves),
        )

    def _moved_shares(self, files: Sequence[DayCounts], pairs: pl.DataFrame) -> list[Moved]:
        """What common texts have lost, and gained. One that keeps its share changes nothing."""
        lost, gained = list[CommonText](), list[CommonText]()
        for key, text in {t.key: t for counted in files for t in counted.common_texts}.items():
            before, after = (
                pairs.filter(pl.col(column) == pl.lit(int(key, 16), pl.UInt128)).height
                for column in ("key_before", "key")
            )
            if before != after:
                shares = [(*WHOLE_DAY, abs(after - before) / len(pairs))]
                (gained if after > before else lost).append(text._replace(shares=shares))
        return [self._moved(replace(files[0], common_texts=texts)) for texts in (lost, gained)]

    def _moved(self, counted: DayCounts) -> Moved:
        sides = self._calibrator.common_shares({"": [counted]})
        classes = self._calibrator.common_classes({"": [counted]})
        return Moved(sides[0][-1] if sides else CommonShares(), classes[0][-1] if classes else None)


def _whole[E](readings: list[Reading[E]]) -> list[Reading[E]]:
    """Segments have served to weight the labels, and get no figures of their own."""
    return [Reading(reading.overall, [], is_source=False) for reading in readings]


def _is_same_text() -> pl.Expr:
    """A row that was not sent has no key to go by."""
    outcome = pl.col("outcome")
    has_same_key = (pl.col("key") == pl.col("key_before")) & ~outcome.is_in(list(map(str, UNSENT)))
    is_empty = outcome == Outcome.EMPTY.value
    return ((outcome == pl.col("outcome_before")) & (has_same_key | is_empty)).fill_null(False)
