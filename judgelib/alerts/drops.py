"""Which rows of a published day really fell, against the seven days before."""

import polars as pl

from judgelib.stats.counts import Observed
from judgelib.stats.drop import drop_p_values
from judgelib.store.metrics import Basis

BASELINE = "change_week"
FALSE_DROPS = 0.01  # the share of quiet nights on which anything is called a drop


def find_drops(basis: Basis, figures: pl.DataFrame, criteria: int) -> pl.DataFrame:
    """The rows of `figures` that fell: the overall one first, then the surest.

    The criteria share FALSE_DROPS equally. Within one, the overall row takes half, and all the
    segments share the other half (Bonferroni). The row's paired interval must be under zero too.
    """
    baseline = {counts[:2]: counts.observed for counts in basis.baselines.get(BASELINE, [])}
    today = basis.counted.counts
    before = [baseline.get(counts[:2], Observed(0, 0)) for counts in today]
    p_values = pl.Series(drop_p_values(before, [c.observed for c in today]))
    is_segment = pl.int_range(pl.len()) > 0
    level = FALSE_DROPS / criteria / 2 / pl.when(is_segment).then(pl.len() - 1).otherwise(1)
    return (
        figures.with_columns(p_value=p_values, is_segment=is_segment)
        .filter(pl.col("p_value") < level, pl.col(f"{BASELINE}_high") < 0)
        .sort("is_segment", "p_value", maintain_order=True)
    )
