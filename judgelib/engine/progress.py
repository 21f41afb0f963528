"""Progress as log records. A terminal draws them as a bar; elsewhere they are lines."""

import logging
import time
from typing import Self

from judgelib.engine.limits.budget import Spend
from judgelib.engine.work import Progress

log = logging.getLogger(__name__)
LINE_SECONDS = 10


class Meter:
    """Every report is logged at DEBUG with `done` and `total`, and one every so often at INFO."""

    def __init__(self, total: int) -> None:
        self._total, self._done, self._spend = total, 0, Spend()
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        texts = "1 text" if self._total == 1 else f"{self._total:,} texts"
        log.info("Judging %s.", texts, extra={"done": 0, "total": self._total})
        return self

    def __exit__(self, *_: object) -> None:
        log.debug("Judging has ended.", extra={"done": self._done, "total": self._done})

    def advance(self, progress: Progress) -> None:
        self._done += progress.ended.total()
        self._spend += progress.spend
        now, level = time.monotonic(), logging.DEBUG
        if now - self._last_line >= LINE_SECONDS:
            self._last_line, level = now, logging.INFO
        rate = self._done / (now - self._started)
        message = f"{self._done:,} of {self._total:,} judged, {rate:,.0f} a second"
        if self._spend.usd:
            message += f", ${self._spend.usd:,.2f}"
        if self._spend.refused:
            message += f", {self._spend.refused:,} refused"
        log.log(level, message, extra={"done": self._done, "total": self._total})
