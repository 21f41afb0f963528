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
                f"{len(candidate):,}, counting blank ones, with no ids to pair them by. {advice}"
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
    require_even_ids(baseline, candidate)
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


def require_even_ids(file: CheckedFile, candidate: CheckedFile | None = None) -> None:
    """Else some cases outweigh others, or a run that was appended hides behind an earlier one.

    A candidate may have fewer rows for an id than its baseline: those are then missing.
    """

    def sizes(own: CheckedFile) -> list[tuple[int, int]]:
        """For the rarest id and the commonest: how many rows it has, and the first of them."""
        ids = own.index.drop_nulls("id").group_by("id").agg(pl.len(), pl.col("row").min())
        ids = ids.drop("id").sort("len", "row")
        return ids.head(1).rows() + ids.tail(1).rows()

    if not (ends := sizes(file)):
        return
    fewest, its_row = ends[0]
    for own in filter(None, (file, candidate)):
        most, row = sizes(own)[-1]
        if most > fewest:
            raise InputError(
                f"The id of row {row:,} of {own.path} has {most:,} rows, and that of row "
                f"{its_row:,} of {file.path} has {fewest:,}. Every id needs the same number. "
                "Remove retries, copies and earlier runs, or give each row an id of its own."
            )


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
