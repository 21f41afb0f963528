"""The Files and Batch routes, through the OpenAI SDK."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import httpx2
import openai
from openai.types import Batch

from judgelib.engine.batch.lines import ROUTE
from judgelib.engine.batch.queue import is_queue_full
from judgelib.errors import InputError, JudgelibError, Stopped
from judgelib.judge.failures import Failure, Remedy, classify
from judgelib.judge.request import JSON_HEADERS, Connection
from judgelib.store.batches import BatchRecord

_CLOCK_SKEW = 24 * 3600


class Unavailable(Exception):
    """A passing fault. The request may have taken effect."""


class QueueFull(Exception):
    """Too many tokens wait at the provider. The text quotes its reply, so it is never shown."""


class Missing(Exception):
    """There is no such route, file or batch."""


def error_for(connection: Connection, failure: Failure) -> JudgelibError:
    if failure.remedy is Remedy.WAIT_FOR_QUOTA:
        reason = f"says that the quota is used up ({failure.detail})"
        return Stopped(f"{connection.base_url} {reason}. Run again to resume.")
    return InputError(f"{connection.base_url} answered a batch with {failure.detail}")


class BatchApi:
    """The provider's routes, with the SDK's errors turned into ours."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Only the credentials that a live call would carry, whatever else is in the environment.
        headers: dict[str, Any] = {
            name: connection.headers.get(name, openai.omit)
            for name in ("OpenAI-Organization", "OpenAI-Project")
        }
        headers |= {n: v for n, v in connection.headers.items() if n not in JSON_HEADERS}
        self._client = openai.OpenAI(
            base_url=connection.base_url,
            api_key=connection.headers.get("Authorization", "none").removeprefix("Bearer "),
            default_headers=headers,
            timeout=openai.Timeout(connection.timeout, connect=10),
            # The SDK would repeat a create whose reply was lost, and so pay for the batch twice.
            max_retries=0,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def close(self) -> None:
        self._client.close()

    def upload(self, record: BatchRecord, lines: IO[bytes]) -> str:
        with self._request():
            return self._client.files.create(file=(_file_name(record), lines), purpose="batch").id

    def create(self, file_id: str) -> str:
        with self._request():
            return self._client.batches.create(
                input_file_id=file_id, endpoint=ROUTE, completion_window="24h"
            ).id

    def retrieve(self, batch_id: str) -> Batch:
        with self._request():
            return self._client.batches.retrieve(batch_id)

    def download(self, file_id: str, target: IO[bytes]) -> None:
        with self._request(), self._client.files.with_streaming_response.content(file_id) as reply:
            target.writelines(reply.iter_bytes())
        target.write(b"\n")

    def delete(self, file_ids: Iterable[str | None]) -> None:
        for file_id in filter(None, file_ids):
            with suppress(Missing), self._request():
                self._client.files.delete(file_id)

    def recover(self, record: BatchRecord) -> str | None:
        """The batch of a submission that was cut short. If it has none, it now never will."""
        if record.file_id is None:
            with suppress(Missing), self._request():
                files = self._client.files.list(purpose="batch")
                self.delete([file.id for file in files if file.filename == _file_name(record)])
            return None
        if found := self._find(record):
            return found
        self.delete([record.file_id])  # so that a create still on its way fails
        return self._find(record)

    def _find(self, record: BatchRecord) -> str | None:
        with suppress(Missing), self._request():
            for batch in self._client.batches.list(limit=100):  # newest first
                if batch.input_file_id == record.file_id:
                    return batch.id
                if batch.created_at < record.started_at.timestamp() - _CLOCK_SKEW:
                    break
        return None

    @contextmanager
    def _request(self) -> Iterator[None]:
        try:
            yield
        except openai.APIConnectionError, httpx2.TransportError:
            raise Unavailable("the connection failed") from None
        except openai.APIStatusError as error:
            reply = error.response
            if is_queue_full(reply.text):
                raise QueueFull(reply.text) from None
            if reply.status_code in (404, 405):
                raise Missing from None
            failure = classify(reply.status_code, reply.content, reply.headers, ())
            if failure.remedy in (Remedy.RETRY, Remedy.SLOW_DOWN):
                raise Unavailable(failure.detail) from None
            raise error_for(self._connection, failure) from None


def _file_name(record: BatchRecord) -> str:
    return f"judgelib-{record.name}.jsonl"
