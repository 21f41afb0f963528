"""Reading through backslash escapes, however many times a text was encoded."""

import json
import re

import numpy as np

from judgelib.redaction.shapes import Span

_PAD = b"\xff"  # which UTF-8 never holds
_LETTERS = {
    b"\\" + letter.encode(): _PAD + meaning.encode()
    for letter, meaning in zip("nrt\"'/", "\n\r\t\"'/", strict=True)
}
_CODES = re.compile(rb"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*")
_MOST_BACKSLASHES = 16  # before a quotation mark that was encoded four times


class Unescaped:
    """A text with its escapes decoded, and the way back to places in the text as written."""

    def __init__(self, written: bytes) -> None:
        self.text = self._padded = written
        if b"\\" not in written:
            return
        # Each escape keeps its length at first, so that places stay where they were.
        padded = _CODES.sub(_characters, written) if b"\\u" in written else written
        for escape, meaning in _LETTERS.items():
            padded = padded.replace(escape, meaning)
        for _ in range(_MOST_BACKSLASHES):
            if b"\\" + _PAD not in padded:
                break
            padded = padded.replace(b"\\" + _PAD, _PAD * 2)
        self._padded, self.text = padded, padded.replace(_PAD, b"")

    def as_written(self, spans: list[Span]) -> list[Span]:
        if not spans or len(self.text) == len(self._padded):
            return spans
        ends = np.flatnonzero(np.frombuffer(b"." + self._padded, np.uint8) != _PAD[0])
        return [(int(ends[start]), int(ends[end])) for start, end in spans]


def _characters(escapes: re.Match[bytes]) -> bytes:
    characters = (c.encode(errors="replace") for c in json.loads(b'"%b"' % escapes[0]))
    return b"".join([c.rjust(12 if len(c) == 4 else 6, _PAD) for c in characters])
