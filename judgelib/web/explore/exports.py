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
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labels.items import text_key
from judgelib.questions.failures.writing import Failures, write_failures
from judgelib.questions.row_file import RowFile
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import forgotten_version
from judgelib.threads import StillWorking, in_thread
from judgelib.web.explore.addresses import Address
from judgelib.web.explore.answers import PATIENCE

MOST_RUNNING, MOST_KEPT = 2, 4
KEPT_SECONDS = 900
_CHUNK_BYTES = 1 << 20


class _Export:
    """Its file lasts until it has been dropped, and the last download of it has ended."""

    def __init__(self, config: Config, here: Address, ending: str, waiting: set[Hashable]) -> None:
        self._here, self._waiting = here, waiting
        self.forgotten = forgotten_version(Bucket(config.store))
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
        [result] = write_failures(config, *asked, file, is_withheld=self._is_waiting)
        return result

    def _is_waiting(self, id_: str, trace: str | None) -> bool:
        return (id_, self._here.day) in self._waiting or text_key(trace) in self._waiting


class Exports:
    """The newest few, each under a random name."""

    def __init__(self, config: Config, sightings: Sightings) -> None:
        self._config, self._sightings, self._lock = config, sightings, threading.RLock()
        self._exports: dict[str, tuple[Hashable, _Export]] = {}  # oldest first

    def start(self, here: Address, ending: str, state: Hashable) -> str:
        """One that is being made is joined, if the `state` of the store and the logs is its own."""
        waiting = self._sightings.waiting()
        key = here, ending, state, forgotten_version(Bucket(self._config.store))
        with self._lock:
            running = {k: name for name, (k, own) in self._exports.items() if not own.work.done()}
            if key in running:
                return running[key]
            if len(running) >= MOST_RUNNING:
                raise HTTPException(503, "Other exports are being made. Try again shortly.")
            done = [name for name in self._exports if name not in running.values()]
            for name in done[: max(0, len(self._exports) + 1 - MOST_KEPT)]:
                self._drop(name)
            name, export = secrets.token_urlsafe(), _Export(self._config, here, ending, waiting)
            self._exports[name] = key, export
        expiry = threading.Timer(KEPT_SECONDS, self._drop, [name])
        expiry.daemon = True
        export.work.add_done_callback(lambda _: expiry.start())
        return name

    def summary(self, name: str) -> dict[str, Any]:
        result = self._ready(name).work.result()
        withheld = result.n_matching - result.n_written
        return {"rows": result.n_written, "withheld": withheld, "notes": result.notes}

    def download(self, name: str) -> Response:
        export = self._ready(name)
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(export.name)}",
            "Content-Length": str(export.file.tell()),
        }
        return StreamingResponse(export.chunks(), 200, headers, "application/octet-stream")

    def _ready(self, name: str) -> _Export:
        _, export = self._exports.get(name, (None, None))
        if export and not wait([export.work], PATIENCE).done:
            raise StillWorking("Making the file")
        if not export or export.forgotten != forgotten_version(Bucket(self._config.store)):
            self._drop(name)
            raise HTTPException(410, "That file is no longer kept. Export it again.")
        export.work.result()
        return export

    def _drop(self, name: str) -> None:
        with self._lock:
            self._exports.pop(name, None)
