"""Following and cancelling a session's calls from another thread."""

import math
import time
from dataclasses import dataclass

from judgelib.engine.work import Progress
from judgelib.errors import Stopped


class Cancelled(Stopped):
    """Somebody cancelled the run."""

    def __init__(self) -> None:
        super().__init__("The run was cancelled. Its replies are kept; run it again to resume.")


@dataclass
class Control:
    """How far the calls have come, and whether they are still wanted."""

    total: int | None = None  # the texts that need a call, once that is known
    done: int = 0
    calls: int = 0
    is_cancelled: bool = False
    _drop_at: float = math.inf

    def cancel(self, patience: float = math.inf) -> None:
        """Send no more calls. Those in flight are paid for, so they get `patience` seconds."""
        self.is_cancelled = True
        self._drop_at = min(self._drop_at, time.monotonic() + patience)

    @property
    def is_out_of_patience(self) -> bool:
        return time.monotonic() >= self._drop_at

    def advance(self, progress: Progress) -> None:
        self.done += progress.ended.total()
        self.calls += progress.spend.calls

    def stop_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise Cancelled
