"""Files of failures, made off the request. They have no name on disk, so a kill leaves none."""

import os
import secrets
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterator
from concurrent.futures import wait
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse

from judgelib.config import Config
from judgelib.labelling.drawing.sightings import Sightings, VerdictFile
from judgelib.questions.failures.writing import Failures, write_failures
from judgelib.questions.row_file import RowFile
from judgelib.report.links import DayAddress
from judgelib.threads import StillWorking, in_thread
from judgelib.web.explore.answers import PATIENCE

MOST_RUNNING, MOST_KEPT = 2, 4
KEPT_SECONDS = 900
_CHUNK_BYTES = 1 << 20


class _Export:
    """Its file lasts until it has been dropped, and the last download of it has ended."""

    def __init__(
        self, config: Config, here: DayAddress, ending: str, verdicts: VerdictFile
    ) -> None:
        self._here, self.verdicts = here, verdicts
        self.name = f"failures-{here.criterion}-{here.day}.{ending}"
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.work = in_thread(lambda: self._write(config))

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, self.file.tell(), _CHUNK_BYTES):
            yield os.pread(self.file.fileno(), _CHUNK_BYTES, start)

    def _write(self, config: Config) -> Failures:
        here, path = self._here, Path(tempfile.gettempdir(), self.name)
        asked = here.day, here.selection, here.criterion
        file = RowFile(path, lambda: nullcontext(self.file))
        [result] = write_failures(config, *asked, file, is_withheld=self.verdicts.is_withheld)
        return result


class Exports:
    """The newest few, each under a random name."""

    def __init__(self, config: Config, sightings: Sightings) -> None:
        self._config, self._sightings, self._lock = config, sightings, threading.RLock()
        self._exports: dict[str, tuple[Hashable, _Export]] = {}  # oldest first

    def start(self, here: DayAddress, ending: str, state: Hashable) -> str:
        """One that is being made is joined, if the `state` of the store and the logs is its own."""
        verdicts = self._sightings.file(here.day, here.criterion)
        key = here, ending, state
        with self._lock:
            running = {k: name for name, (k, own) in self._exports.items() if not own.work.done()}
            if key in running:
                return running[key]
            if len(running) >= MOST_RUNNING:
                raise HTTPException(503, "Other exports are being made. Try again shortly.")
            done = [name for name in self._exports if name not in running.values()]
            for name in done[: max(0, len(self._exports) + 1 - MOST_KEPT)]:
                self._drop(name)
            name, export = secrets.token_urlsafe(), _Export(self._config, here, ending, verdicts)
            self._exports[name] = key, export
        expiry = threading.Timer(KEPT_SECONDS, self._drop, [name])
        expiry.daemon = True
        export.work.add_done_callback(lambda _: expiry.start())
        return name

    def summary(self, name: str) -> dict[str, Any]:
        result = self._ready(name).work.result()
        withheld = result.n_matching - result.n_written
        return {"rows": result.n_written, "withheld": withheld, "notes": result.notes}

    def download(self, name: str, viewer: str) -> Response:
        export = self._ready(name)
        export.verdicts.record(viewer)
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(export.name)}",
            "Content-Length": str(export.file.tell()),
        }
        return StreamingResponse(export.chunks(), 200, headers, "application/octet-stream")

    def _ready(self, name: str) -> _Export:
        _, export = self._exports.get(name, (None, None))
        if export and not wait([export.work], PATIENCE).done:
            raise StillWorking("Making the file")
        if not export:
            raise HTTPException(410, "That file is no longer kept. Export it again.")
        export.work.result()
        return export

    def _drop(self, name: str) -> None:
        with self._lock:
            self._exports.pop(name, None)
