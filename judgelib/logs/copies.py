"""The one rule for which of the rows that share an id counts.

It is the one with the highest `logs.version`, then the latest time, then the later file, then the
later row. A file is later by its name or, in a table, by when it was written.
"""

import re
from collections.abc import Sequence

import polars as pl

from judgelib.logs.files import is_named_parquet
from judgelib.logs.source import Fragment, fragment_at


def rank_fragments(fragments: Sequence[Fragment]) -> pl.DataFrame:
    """Each numbered fragment's `first` position, and its `rank` in the order of the files."""
    paths = [fragment.file.version.path for fragment in fragments]
    # Without the extension, part-1.parquet follows part.parquet, and a .bak does not.
    stems = [re.sub(r"(?i)\.(parquet|jsonl?|ndjson)[^/]*$", "", path) for path in paths]
    columns = [
        pl.Series("first", [fragment.first for fragment in fragments], pl.Int64),
        pl.Series("written", [fragment.written for fragment in fragments], pl.Int64),
        pl.Series("stem", stems, pl.String),
        pl.Series("is_named", list(map(is_named_parquet, paths)), pl.Boolean),
        pl.Series("path", paths, pl.String),
        pl.Series("index", [fragment.index for fragment in fragments], pl.Int64),
    ]
    order = pl.arg_sort_by("written", padded(pl.col("stem")), "is_named", "path", "index")
    return pl.DataFrame(columns).select("first", rank=order.arg_sort())


def fragment_ranks(positions: pl.Series, ranks: pl.DataFrame) -> pl.Series:
    return ranks["rank"].gather(fragment_at(positions, ranks["first"]))


def find_copies(index: pl.DataFrame, same: Sequence[str], ranks: pl.DataFrame) -> pl.DataFrame:
    """The rows of an index that are alike in the `same` columns, with `is_superseded`."""
    hashes = index["id"].drop_nulls().hash().sort()  # a hash table takes ten times the memory
    repeated = hashes.filter(hashes == hashes.shift()).implode()
    suspects = index.filter(pl.col("id").hash().is_in(repeated) & pl.col("id").is_not_null())
    copies = suspects.filter(pl.struct(same).is_duplicated())
    rank = fragment_ranks(copies["position"], ranks)
    # A row that cannot be dated is never judged, so it supersedes none.
    order = [pl.col("time").is_not_null()]
    if "version" in index.columns:
        is_word = pl.col("version").is_not_null() & pl.col("version_number").is_null()
        has_words = is_word.any().over(same)
        order.append(pl.when(~has_words).then("version_number"))
        order.append(pl.when(has_words).then(padded(pl.col("version"))))
    ranked = copies.sort(*order, "time", pl.lit(rank), "position")
    return ranked.with_columns(is_superseded=~pl.struct(same).is_last_distinct())


def without_superseded(index: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
    superseded = copies.filter("is_superseded")["position"]
    return index.filter(~pl.col("position").is_in(superseded.implode()))


def padded(text: pl.Expr) -> pl.Expr:
    """Text that sorts with its digits as numbers."""
    widened = text.str.replace_all(r"[0-9]+", "0" * 20 + "${0}")
    return widened.str.replace_all(r"0+([0-9]{20})", "${1}")
