"""Progress and errors on stderr: a bar on a terminal, and lines of text or JSON elsewhere."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from judgelib.cli.shared import printable

if TYPE_CHECKING:
    from rich.progress import Progress


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lead = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        return lead + printable(record.getMessage())


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        extras = {k: v for k, v in vars(record).items() if k in ("done", "total", "exit_code")}
        return json.dumps(entry | extras)


class _Terminal(logging.Handler):
    """Draws records that carry `done` and `total` as a bar."""

    _bar: Progress | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if "total" not in vars(record):
            print(self.format(record), file=sys.stderr)  # rich keeps it above the bar
            return
        done, total = vars(record)["done"], vars(record)["total"]
        if self._bar is None and done < total:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TimeRemainingColumn

            columns = BarColumn(), TimeRemainingColumn(), "{task.description}"
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True)
            self._bar.add_task("", total=total)
            self._bar.start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, description=record.getMessage())
            if done >= total:
                self._bar.stop()
                self._bar = None


@contextmanager
def logging_to_stderr(log_format: str) -> Iterator[None]:
    is_terminal = log_format == "text" and sys.stderr.isatty()
    handler = _Terminal() if is_terminal else logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logger = logging.getLogger("judgelib")
    logger.setLevel(logging.DEBUG if is_terminal else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
