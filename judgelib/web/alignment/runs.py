"""A server's runs on the dev split. They go on in the background, one at a time."""

import logging
import threading
from collections import deque
from concurrent.futures import Future, wait
from typing import Any

from fastapi import HTTPException

from judgelib.alignment.align import Aligner, AlignmentRun
from judgelib.config import Config
from judgelib.engine.control import Cancelled, RunControl
from judgelib.errors import JudgelibError, Stopped
from judgelib.labels.files.label_file import UNNAMED
from judgelib.store.formats import unique_name
from judgelib.threads import in_thread

log = logging.getLogger(__name__)

_MOST_KEPT = 50
CLOSING_SECONDS = 5  # for the calls in flight, and as long again to store their replies


class Busy(HTTPException):
    """Another run is under way."""


class Run:
    """One run. Once cancelled it is over, though its thread still stores the replies that come.

    Until then it holds its judges' leases, so a later run waits for those replies and buys none
    again. `earlier` are the threads that it may wait for.
    """

    def __init__(
        self, config: Config, aligner: Aligner, annotator: str, earlier: list[Future[AlignmentRun]]
    ) -> None:
        self.id, self.request, self.control = unique_name(), aligner.request, RunControl()
        self._config, self._annotator, self._earlier = config, annotator, earlier
        self.future = in_thread(lambda: self._run(aligner))

    @property
    def state(self) -> str:
        if not self.future.done():
            return "cancelled" if self.control.is_cancelled else "running"
        if isinstance(error := self.future.exception(), Cancelled):
            return "cancelled"
        return "failed" if error else "done"

    def result(self) -> AlignmentRun:
        """Raises what stopped it."""
        if self.state == "cancelled":
            raise Cancelled
        return self.future.result()

    def status(self) -> dict[str, Any]:
        state, control = self.state, self.control
        is_starting = state == "running" and control.total is None
        return {
            "id": self.id,
            "state": state,
            "annotator": None if self._annotator == UNNAMED else self._annotator,
            "request": self.request,
            "is_waiting": is_starting and not all(future.done() for future in self._earlier),
            "total": control.total,
            "done": control.done,
            "calls": control.calls,
            "result": self.future.result() if state == "done" else None,
            "error": self._config.with_own_path(str(self.future.exception()))
            if state == "failed"
            else None,
        }

    def _run(self, aligner: Aligner) -> AlignmentRun:
        try:
            return aligner.run(self.control)
        except JudgelibError:
            raise
        except Exception as bug:
            log.exception("A run on the dev split met a bug.")
            raise HTTPException(500, "The run met a bug. The server's log has it.") from bug


class Runs:
    """The last few, which are kept until the server stops."""

    def __init__(self, config: Config) -> None:
        self._runs, self._lock = deque[Run](maxlen=_MOST_KEPT), threading.Lock()
        self._config, self._is_closed = config, False

    def all(self) -> list[Run]:
        """Newest first."""
        with self._lock:
            return list(self._runs)

    def start(self, aligner: Aligner, annotator: str) -> Run:
        """Or join the one under way, if it was asked for the same."""
        with self._lock:
            if self._is_closed:
                raise Stopped("The server is stopping.")
            for run in self._runs:
                if run.state == "running":
                    if run.request != aligner.request:
                        raise Busy(409, "Another run is under way. Wait for it, or cancel it.")
                    return run
            earlier = [run.future for run in self._runs if not run.future.done()]
            self._runs.appendleft(run := Run(self._config, aligner, annotator, earlier))
            return run

    def find(self, id_: str) -> Run:
        for run in self.all():
            if run.id == id_:
                return run
        raise HTTPException(404, "There is no such run. None is kept when the server stops.")

    def close(self) -> None:
        """Cancel them all, and wait a little for the replies that are paid for."""
        self._is_closed = True
        for run in (runs := self.all()):
            run.control.cancel(CLOSING_SECONDS)
        wait([run.future for run in runs], 2 * CLOSING_SECONDS)
