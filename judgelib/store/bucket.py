"""Bytes under a root, in a local folder or an object store. Every write is atomic."""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
from obstore.exceptions import (
    BaseError,
    InvalidPathError,
    PermissionDeniedError,
    PreconditionError,
    UnauthenticatedError,
)

from judgelib.config.locations import without_secret
from judgelib.errors import InputError, Stopped, cause_of
from judgelib.store.clients import connect
from judgelib.store.layout import STAGING

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta
    from obstore.store import ObjectStore

_ONE_REQUEST_BYTES = 4 << 20
# Answers that no retry will change. A wrong region is a redirect or a 400, and so is a stale key.
_REFUSAL = re.compile(
    r"NoSuchBucket|redirect without LOCATION|301 Moved|40[134] (Unauthorized|Forbidden|Not Found)"
    r"|400 Bad Request(?!.*RequestTimeout)",
    re.DOTALL,
)
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?\S*=\S*")


class Entry(NamedTuple):
    """A file, as a listing shows it."""

    path: str
    size: int
    modified: datetime
    tag: str  # changes whenever the content does


class OtherVersion(Exception):
    """A file is no longer the one that was listed."""


class Bucket:
    """Files by their path under a root. Reading one that is missing raises FileNotFoundError."""

    def __init__(self, root: str) -> None:
        root = without_secret(root).removeprefix("file://")
        self.is_local = "://" not in root
        if self.is_local:
            self.root = str(Path(root).resolve())
            self._origin, prefix = "", self.root
        else:
            self.root = root.rstrip("/")
            scheme, _, rest = self.root.partition("://")
            name, _, prefix = rest.partition("/")
            self._origin = f"{scheme}://{name}"
        self._prefix = f"{prefix}/".lstrip("/")

    @property
    def reads_at_once(self) -> int:
        """How many reads are worth overlapping. Only an object store makes each one wait."""
        return 1 if self.is_local else 16

    def locate(self, path: str) -> str:
        """The full path or URL, for messages."""
        return f"{self.root.rstrip('/')}/{path}"

    def exists(self) -> bool:
        """An object store has no empty folders, so there it must hold something."""
        return Path(self.root).exists() if self.is_local else any(self.children(""))

    def get(self, path: str) -> bytes:
        with self._access(path) as (objects, key):
            return bytes(objects.get(key).bytes())

    def open(self, path: str, size: int) -> Any:
        """A source that pyarrow can read parts of."""
        if self.is_local:
            return pa.OSFile(self.locate(path))
        if size <= _ONE_REQUEST_BYTES:
            return pa.BufferReader(self.get(path))
        return _RangeReader(partial(self._get_range, path), size)

    def open_version(self, entry: Entry) -> Any:
        """The same for one version of an object: any read of another raises OtherVersion."""
        if entry.size <= _ONE_REQUEST_BYTES:
            return pa.BufferReader(self.get_version(entry, 0, entry.size))
        return _RangeReader(partial(self.get_version, entry), entry.size)

    def get_version(self, entry: Entry, start: int, end: int) -> bytes:
        options: GetOptions = {} if end - start == entry.size else {"range": (start, end)}
        if entry.tag != entry.modified.isoformat():  # else the server gives no ETags
            options["if_match"] = entry.tag
        with (
            self._access(entry.path) as (objects, key),
            suppress(FileNotFoundError, PreconditionError),
        ):
            found = objects.get(key, options=options)
            # Some servers ignore the condition, and some quote the tag only here.
            tag, size = found.meta["e_tag"] or entry.tag, found.meta["size"]
            is_same = "if_match" not in options or tag.strip('"') == entry.tag.strip('"')
            if is_same and size == entry.size:
                return bytes(found.bytes())
        raise OtherVersion

    def stat(self, path: str) -> Entry | None:
        with suppress(FileNotFoundError), self._access(path) as (objects, key):
            return self._entry(objects.head(key))
        return None

    def files(self, folder: str, suffix: str = "") -> list[Entry]:
        """Everything below a folder that ends in `suffix`, sorted by path."""
        with self._access(folder) as (objects, key):
            found = objects.list(key or None, chunk_size=1000).collect()
        return sorted(self._entry(meta) for meta in found if meta["path"].endswith(suffix))

    def children(self, folder: str) -> tuple[list[str], list[Entry]]:
        """The folders and the files directly in a folder."""
        with self._access(folder) as (objects, key):
            found = objects.list_with_delimiter(key or None)
        folders = sorted(path.removeprefix(self._prefix) for path in found["common_prefixes"])
        return folders, sorted(map(self._entry, found["objects"]))

    def put(self, path: str, content: bytes | Path) -> None:
        """Store bytes, or a file's content, all at once. A scratch file is used up."""
        with self._access(path) as (objects, key):
            if not self.is_local:
                try:
                    objects.put(key, content)
                except FileNotFoundError as error:  # of the bucket
                    raise self.explain(path, error) from None
                return
            # obstore would stage beside the target, where a wildcard load could meet the
            # leftover of a crash, and it does not sync.
            with self.scratch() as staged:
                if isinstance(content, bytes):
                    staged.write_bytes(content)
                elif content.parent == staged.parent:
                    content.replace(staged)
                else:
                    shutil.copyfile(content, staged)
                with staged.open("rb") as written:
                    os.fsync(written.fileno())
                target = Path(self.locate(path))
                target.parent.mkdir(parents=True, exist_ok=True)
                staged.replace(target)

    def copy(self, source: str, target: str) -> None:
        if self.is_local:
            self.put(target, Path(self.locate(source)))
            return
        with self._access(source) as (objects, key):
            objects.copy(key, self._prefix + target)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError), self._access(path) as (objects, key):
                objects.delete(key)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A local path at which to build a file before `put`. It is removed afterwards."""
        with self._access(STAGING):
            folder = Path(self.locate(STAGING) if self.is_local else tempfile.gettempdir())
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"judgelib-{os.urandom(8).hex()}"
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    def _get_range(self, path: str, start: int, end: int) -> bytes:
        with self._access(path) as (objects, key):
            return bytes(objects.get_range(key, start=start, end=end))

    def _entry(self, meta: ObjectMeta) -> Entry:
        path, modified = meta["path"].removeprefix(self._prefix), meta["last_modified"]
        return Entry(path, meta["size"], modified, meta["e_tag"] or modified.isoformat())

    @contextmanager
    def _access(self, path: str) -> Iterator[tuple[ObjectStore, str]]:
        try:
            yield connect(self._origin), (self._prefix + path).rstrip("/")
        except FileNotFoundError:
            raise
        except (OSError, BaseError) as error:
            raise self.explain(path, error) from None

    def explain(self, path: str, error: Exception) -> Exception:
        cause = getattr(error, "strerror", None) or _URL_SECRETS.sub("", cause_of(error))
        message = f"Cannot use {self.locate(path)}: {cause}."
        denied = PermissionError | PermissionDeniedError | UnauthenticatedError
        misnamed = NotADirectoryError | FileExistsError | InvalidPathError
        if isinstance(error, denied | misnamed) or _REFUSAL.search(str(error)):
            region = ", AWS_REGION" if self._origin.startswith("s3://") else ""
            return InputError(f"{message} Check the path{region} and the credentials.")
        return Stopped(f"{message} What was stored is kept: fix that and run again.")


class _RangeReader(io.RawIOBase):
    def __init__(self, get_range: Callable[[int, int], bytes], size: int) -> None:
        self._get_range, self._size = get_range, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        self._position = self._size if size < 0 else min(start + size, self._size)
        if start >= self._position:
            return b""
        return self._get_range(start, self._position)
