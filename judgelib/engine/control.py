"""Following and cancelling a session's calls from another thread."""

import math
import threading
import time
from dataclasses import dataclass, field

from judgelib.engine.work import Progress
from judgelib.errors import Stopped


class Cancelled(Stopped):
    """Somebody cancelled the run."""

    def __init__(self) -> None:
        super().__init__("The run was cancelled. Its replies are kept; run it again to resume.")


@dataclass
class RunControl:
    """How far the calls have come, and whether they are still wanted."""

    total: int | None = None  # the texts that need a call, once that is known
    done: int = 0
    calls: int = 0
    is_cancelled: bool = False
    _is_committed: bool = False
    _drop_at: float = math.inf
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def cancel(self, grace_seconds: float = math.inf) -> None:
        """Send no more calls. Those in flight are paid for, so they get `grace_seconds`."""
        with self._lock:
            self.is_cancelled = not self._is_committed
            self._drop_at = min(self._drop_at, time.monotonic() + grace_seconds)

    def commit(self) -> None:
        """Before the run's result is stored. Raises if it was cancelled, and later it cannot be."""
        with self._lock:
            self.stop_if_cancelled()
            self._is_committed = True

    @property
    def is_past_grace(self) -> bool:
        return time.monotonic() >= self._drop_at

    def advance(self, progress: Progress) -> None:
        self.done += progress.ended.total()
        self.calls += progress.spend.calls

    def stop_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise Cancelled
