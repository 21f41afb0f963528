"""Reading through backslash escapes, however many times a text was encoded."""

import json
import re

import numpy as np

from judgelib.redaction.spans import Span

_PAD = b"\xff"  # which UTF-8 never holds
_BACKSLASH = ord("\\")
_MEANINGS = np.zeros(256, np.uint8)  # of the byte after a backslash; 0 where that is no escape
_MEANINGS[list(b"bfnrt\"'/" + _PAD)] = list(b"\b\f\n\r\t\"'/" + _PAD)
_CODES = re.compile(rb"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*")


class Unescaped:
    """A text with its escapes decoded, and the way back to places in the text as written."""

    def __init__(self, written: bytes) -> None:
        # Each escape is padded to its length at first, so that places stay where they were.
        padded = bytearray(b".%b." % _CODES.sub(_characters, written))
        self._codes = codes = np.frombuffer(padded, np.uint8)
        following = codes[1:]
        (at,) = (codes == _BACKSLASH).nonzero()
        meanings = _MEANINGS.take(following[at])
        (escapes,) = meanings.nonzero()
        at = at[escapes]
        following[at], codes[at] = meanings[escapes], _PAD[0]
        # Each further encoding put more backslashes in front.
        while len(escapes) < len(meanings) and len(at := at[codes[at - 1] == _BACKSLASH] - 1):
            codes[at] = _PAD[0]
        self.text = bytes(padded[1:-1].replace(_PAD, b""))

    def as_written(self, spans: list[Span]) -> list[Span]:
        (ends,) = (self._codes != _PAD[0]).nonzero()
        return [(int(ends[start]), int(ends[end])) for start, end in spans]


def _characters(escapes: re.Match[bytes]) -> bytes:
    characters = (c.encode(errors="replace") for c in json.loads(b'"%b"' % escapes[0]))
    return b"".join([c.rjust(12 if len(c) == 4 else 6, _PAD) for c in characters])
