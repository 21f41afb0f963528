"""The one rule for which row of the baseline goes with which of the candidate."""

import polars as pl

from judgelib.errors import InputError
from judgelib.logs.index import NO_SEGMENT
from judgelib.questions.check.checked_file import CheckedFile

MISSING = "missing"  # the outcome of a row that only the baseline has


def pair_rows(baseline: CheckedFile, candidate: CheckedFile) -> pl.DataFrame:
    """Each `row_before` with its `row`, or null. Rows that share an id pair in their order."""
    files, advice = (baseline, candidate), "Name a column that both have with --id."
    if not any(file.id_column for file in files):
        if len(baseline) != len(candidate):
            raise InputError(
                f"{baseline.path} has {len(baseline):,} rows and {candidate.path} has "
                f"{len(candidate):,}, with no ids to pair them by. {advice}"
            )
        return baseline.index.select("row", row_before="row")
    for file in files:
        if not file.id_column:
            raise InputError(f"{file.path} has no ids, and the other file has. {advice}")
        if len(blank := file.index.filter(pl.col("id").is_null())):
            raise InputError(
                f"{file.path} has no {file.id_column!r} in {len(blank):,} rows, such as row "
                f"{blank['row'][0]:,}, so they cannot be paired. Give each an id."
            )
    before, after = (
        file.index.select("row", "id", turn=pl.int_range(pl.len()).over("id")) for file in files
    )
    pairs = before.rename({"row": "row_before"}).join(
        after, ["id", "turn"], "left", maintain_order="left"
    )
    if not pairs["row"].count():
        raise InputError(
            f"{baseline.path} and {candidate.path} share no value of {candidate.id_column!r}. "
            "Name the column that tells the same case in both with --id."
        )
    return pairs.select("row", "row_before")


def side_by_side(pairs: pl.DataFrame, before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """Each of the baseline's rows, with its columns as `name_before`, and the candidate's."""
    pairs = pairs.join(before.select(pl.all().name.suffix("_before")), "row_before")
    return pairs.join(after, "row", "left").sort("row_before")


def with_missing(pairs: pl.DataFrame, before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """The candidate's rows, and those that it lacks as unjudged ones: they may be the hard ones."""
    lacking = before.filter(pairs["row"].is_null())
    segments = [pl.col(name).fill_null(NO_SEGMENT) for name in after.columns if "segment" in name]
    missing = lacking.select("id", "cluster", outcome=pl.lit(MISSING))
    return pl.concat([after, missing], how="diagonal").with_columns(segments)
