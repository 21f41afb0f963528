"""The files that a check writes."""

from collections.abc import Iterable, Sequence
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


class Outputs:
    """Neither may take the place of a file that is read."""

    def __init__(
        self,
        config: Config,
        summary: str | Path | None,
        out: str | Path | None,
        read: Sequence[str],
    ) -> None:
        self._summary = Path(summary) if summary else None
        self._out = RowFile(config, Path(out), overwrite=True) if out else None
        # GITHUB_STEP_SUMMARY has no suffix.
        if self._summary and self._summary.suffix.lower() not in ("", ".md", ".markdown"):
            raise InputError(f"The summary is Markdown, so name it .md, and not {summary}.")
        for path in map(Path, filter(None, (summary, out))):
            if any(path.resolve().is_relative_to(Path(other).resolve()) for other in read):
                raise InputError(f"{path} would be written over what is checked. Name another.")

    def clear(self) -> None:
        """Before any call. An earlier `passed` must not outlive a check that is stopped."""
        self._write(_UNFINISHED, [])

    def write(self, checks: Sequence[Check], broken: Iterable[pl.DataFrame]) -> None:
        self._write(as_markdown(checks), broken)

    def _write(self, summary: str, broken: Iterable[pl.DataFrame]) -> None:
        if self._out:
            rows = (Row(fields, {}) for batch in broken for fields in batch.iter_rows(named=True))
            self._out.write(dict.fromkeys(COLUMNS, pa.large_string()), rows)
        if self._summary:
            try:
                self._summary.write_text(summary, encoding="utf-8")
            except OSError as error:
                raise InputError(f"Cannot write {self._summary}: {error.strerror}.") from None
