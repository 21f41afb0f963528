"""The files that a check writes."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl
import pyarrow as pa

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.questions.check.broken import COLUMNS
from judgelib.questions.check.results import Check
from judgelib.questions.check.summary import as_markdown
from judgelib.questions.row_file import Row, RowFile

_UNFINISHED = "## Check not finished\n\nIt was stopped, so there is no result. Its log says why.\n"
_SCANS: dict[str, Callable[..., pl.LazyFrame]] = {
    ".csv": pl.scan_csv,
    ".jsonl": pl.scan_ndjson,
    ".parquet": pl.scan_parquet,
}
_HEADING = re.compile(rb"## Check (passed|failed|undecided|not finished)\r?$", re.MULTILINE)


class Outputs:
    """Neither may take the place of a file that is read, nor unasked of one that no check wrote."""

    def __init__(
        self,
        config: Config,
        summary: str | Path | None,
        out: str | Path | None,
        read: Sequence[str],
        *,
        overwrite: bool,
    ) -> None:
        self._summary, self._out, self._earlier = Path(summary) if summary else None, None, b""
        for path in map(Path, filter(None, (summary, out))):
            if any(path.resolve().is_relative_to(Path(other).resolve()) for other in read):
                raise InputError(f"{path} would be written over what is checked. Name another.")
        if own := self._summary:
            withdraw_summary(own)
            if own.suffix.lower() not in ("", ".md", ".markdown"):
                raise InputError(f"The summary is Markdown, so name it .md, and not {own}.")
            if (earlier := _content(own)) and _is_shared(own):
                self._earlier = earlier + b"\n"
            elif earlier and not (overwrite or _HEADING.match(earlier)):
                raise InputError(f"{own} exists. Name another file, or add --overwrite.")
        if out:
            self._out = RowFile.at(config, Path(out), overwrite=True)
            if not (overwrite or _is_replaceable(Path(out).expanduser())):
                raise InputError(f"{out} exists. Name another file, or add --overwrite.")

    def clear(self) -> None:
        """Before all else. An earlier `passed` must not outlive a check that is stopped."""
        self._write(_UNFINISHED, [])

    def write(self, checks: Sequence[Check], broken: Iterable[pl.DataFrame]) -> None:
        self._write(as_markdown(checks), broken)

    def _write(self, summary: str, broken: Iterable[pl.DataFrame]) -> None:
        if self._out:
            rows = (Row(fields, {}) for batch in broken for fields in batch.iter_rows(named=True))
            self._out.write(dict.fromkeys(COLUMNS, pa.large_string()), rows)
        if self._summary:
            try:
                self._summary.write_bytes(self._earlier + summary.encode())
            except OSError as error:
                raise InputError(f"Cannot write {self._summary}: {error.strerror}.") from None


def withdraw_summary(path: str | Path) -> None:
    """Take back an earlier check's result. It needs no config, since that may be what fails."""
    path = Path(path)
    if _HEADING.match(_content(path)) and not _is_shared(path):
        with suppress(OSError):  # `Outputs` will say so
            path.write_bytes(_UNFINISHED.encode())


def _content(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() else b""
    return b""


def _is_shared(path: Path) -> bool:
    """All the commands of a step of GitHub Actions add to one summary."""
    return path == Path(os.environ.get("GITHUB_STEP_SUMMARY", ""))


def _is_replaceable(path: Path) -> bool:
    """Whether it holds nothing, or the rows that broke in an earlier check."""
    if not (path.is_file() and path.stat().st_size):
        return True
    with suppress(pl.exceptions.PolarsError, OSError), path.open("rb") as file:
        return tuple(_SCANS[path.suffix.lower()](file).collect_schema()) == COLUMNS
    return False
