"""The lines of a batch's request file and result files."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Final, NamedTuple

import msgspec

from judgelib.engine.calls import Call
from judgelib.engine.work import Target

ROUTE: Final = "/v1/chat/completions"


class _Response(msgspec.Struct):
    status_code: int
    body: msgspec.Raw = msgspec.Raw(b"null")


class _Line(msgspec.Struct):
    custom_id: str
    response: _Response | None = None


class Result(NamedTuple):
    """The answer to one request of a batch."""

    partition: str
    key: bytes
    status: int
    body: bytes


_decode_line = msgspec.json.Decoder(_Line).decode


def request_line(call: Call, target: Target, body: bytes) -> bytes:
    """Its id says where the reply belongs, whichever run collects it."""
    key = urlsafe_b64encode(call.key).decode().rstrip("=")
    custom_id = f"{target.judge.version}/{target.partition}/{key}"
    line = {"custom_id": custom_id, "method": "POST", "url": ROUTE, "body": msgspec.Raw(body)}
    return msgspec.json.encode(line) + b"\n"


def read_result(line: bytes) -> Result | None:
    """None for a request that never ran, and for a line that cannot be read."""
    try:
        found = _decode_line(line)
        _, partition, encoded_key = found.custom_id.split("/")
        key = urlsafe_b64decode(f"{encoded_key}==")
    except ValueError, RecursionError:
        return None
    if found.response is None or len(key) != 16:
        return None
    return Result(partition, key, found.response.status_code, bytes(found.response.body))
