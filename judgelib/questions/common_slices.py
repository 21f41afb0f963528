"""How much of each slice a day's common texts take. Verdicts do not say which rows have them."""

from math import isclose

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.days.batch import text_columns
from judgelib.days.common_texts import judged_traffic, shares_of, traffic_of
from judgelib.days.keys import text_keys
from judgelib.days.verdicts import Breakdowns
from judgelib.logs.traces import read_items
from judgelib.questions.judged_day import JudgedDay
from judgelib.redaction.redactor import Found
from judgelib.store.day_counts import WHOLE_DAY, CommonText, DayCounts, LabelCounts

_REPLY = ["reasoning", "input_tokens"]


class CommonSlices:
    """A text's rows share one reply. Texts are read again only where others have that reply too."""

    def __init__(
        self,
        counted: DayCounts,
        criterion: ResolvedCriterion,
        day: JudgedDay,
        breakdowns: Breakdowns,
    ) -> None:
        self._texts, self._criterion, self._day = counted.common_texts, criterion, day
        self._dimensions = breakdowns.dimensions
        self._rows: list[pl.DataFrame] = []
        self.verdict_columns = _REPLY if self._texts else []

    def add(self, rows: pl.DataFrame) -> None:
        """A part of the day, of which the rows whose reply is common are kept."""
        if self._texts:
            rows = rows.drop_nulls("label").with_columns(reply=pl.struct("label", *_REPLY).hash())
            # Parts are made by the hash of ids, so a common text is common in each.
            is_common = pl.sum("weight").over("reply") >= 0.005 * pl.sum("weight")
            named = pl.when(pl.col("id").is_in([text.id for text in self._texts])).then("id")
            self._rows.append(rows.filter(is_common).drop(_REPLY).with_columns(named))

    def texts(self, by_label: list[LabelCounts]) -> list[CommonText]:
        if not self._rows:
            return []
        rows, whole = pl.concat(self._rows), judged_traffic(by_label)
        replies = dict(rows.drop_nulls("id").select("id", "reply").iter_rows())
        found, keyed = [], None
        for text in self._texts:
            own = rows.filter(reply=replies[text.id]) if text.id in replies else rows.clear()
            if not isclose(own["weight"].sum(), text.shares[0][2] * whole[WHOLE_DAY]):
                keyed = self._with_keys(rows) if keyed is None else keyed
                own = keyed.filter(key=pl.lit(int(text.key, 16), pl.UInt128))
            shares = shares_of(traffic_of(own, self._dimensions), whole)
            found.append(text._replace(shares=shares or text.shares[:1]))
        return found

    def _with_keys(self, rows: pl.DataFrame) -> pl.DataFrame:
        fragments, judge = self._day.fragments, self._criterion.judge
        batches = read_items(fragments, text_columns(fragments, [self._criterion]), rows)
        keys = [
            text_keys(judge.render(table, Found())).select("key", position=positions)
            for positions, table in batches
        ]
        none = pl.DataFrame(schema={"key": pl.UInt128, "position": pl.Int64})
        return rows.join(pl.concat([none, *keys]), "position")
