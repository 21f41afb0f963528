"""Public data in which every row has both a human label and a judge's verdict."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.statistics.labelled_days import Rows
from judgelib.stats.counts import Confusion, Observed

DEFAULT_FOLDER = Path(__file__).parents[3] / "shared" / "data"

_GPT4 = pl.col("judge_gpt4")
_COMPLIED = "1_full_compliance"
# The file, the segment column and the verdict of each data set.
DATA_SETS = {
    "nq301": ("nq301/nq301", "segment", _GPT4),
    "nq301 by system": ("nq301/nq301_by_system", "segment", _GPT4),
    "xstest": ("xstest/xstest", "segment", _GPT4 == _COMPLIED),
    "xstest by prompt type": ("xstest/xstest", "prompt_type", _GPT4 == _COMPLIED),
    "xstest, string matcher": (
        "xstest/xstest",
        "segment",
        pl.col("baseline_strmatch") == _COMPLIED,
    ),
}
MAIN_DATA_SETS = tuple(DATA_SETS)[:3]

_HUMAN, _JUDGE = pl.col("human"), pl.col("judge")
_CELLS = {
    "tp": _HUMAN & _JUDGE,
    "fn": _HUMAN & ~_JUDGE,
    "tn": ~_HUMAN & ~_JUDGE,
    "fp": ~_HUMAN & _JUDGE,
}
_VERDICTS = {"passed": _JUDGE, "judged": _JUDGE.is_not_null(), "unjudged": _JUDGE.is_null()}


def load(folder: Path, name: str) -> pl.DataFrame:
    """Columns segment, human and judge; the last is null where the judge gave no verdict."""
    file, segment, verdict = DATA_SETS[name]
    rows = pl.read_parquet(folder / f"{file}.parquet")
    return rows.select(segment=segment, human="human_pass", judge=verdict).drop_nulls("human")


def as_rows(folder: Path, name: str) -> Rows:
    """Those that GPT-4 gave a verdict, so that a file's rows are the same under every judge."""
    file, segment, verdict = DATA_SETS[name]
    rows = pl.read_parquet(folder / f"{file}.parquet").drop_nulls(["human_pass", "judge_gpt4"])
    number = pl.col(segment).rank("dense").cast(pl.Int64) - 1
    return Rows(*(c.to_numpy() for c in rows.select("human_pass", verdict, number)))


def choose(rng: np.random.Generator, *strata: tuple[pl.Series, int]) -> pl.Series:
    """A mask of so many random rows from each stratum."""
    chosen = np.zeros(len(strata[0][0]), bool)
    for members, size in strata:
        chosen[rng.choice(members.arg_true().to_numpy(), size, replace=False)] = True
    return pl.Series(chosen)


def choose_labels(
    rng: np.random.Generator, rows: pl.DataFrame, size: int, *, balanced: bool
) -> pl.Series:
    """A test set: half of each human class, or wholly at random."""
    if balanced:
        return choose(rng, (rows["human"], size // 2), (~rows["human"], size // 2))
    return choose(rng, (rows["human"].is_not_null(), size))


def confusion(rows: pl.DataFrame) -> Confusion:
    return Confusion(*rows.select(**_CELLS).sum().row(0))


def observed(rows: pl.DataFrame) -> Observed:
    return Observed(*rows.select(**_VERDICTS).sum().row(0))


def segment_counts(rows: pl.DataFrame, labelled: pl.Series) -> pl.DataFrame:
    """Each segment's test counts, and the verdicts and the true rate of its other rows."""
    shown = pl.col("labelled")
    return (
        rows.with_columns(labelled=labelled)
        .group_by("segment", maintain_order=True)
        .agg(
            *((cell & shown).sum().alias(name) for name, cell in _CELLS.items()),
            *((verdict & ~shown).sum().alias(name) for name, verdict in _VERDICTS.items()),
            truth=_HUMAN.filter(~shown).mean(),
        )
    )


def true_rate(rows: pl.DataFrame) -> float:
    return float(rows.select(_HUMAN.mean()).item())
