"""Putting placeholders into one text. JSON stays JSON, and a second time changes nothing."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence

from judgelib.redaction.search import OWN_WORD, PATTERN, PLACEHOLDER, WITH_DIGEST, Hit, Search
from judgelib.redaction.shapes import SHAPES

Found = Counter[str]  # how many matches each rule had

JSON_OPENING = r'^[ \t\r\n]*["{\[]'
_may_be_json = re.compile(JSON_OPENING.encode()).match
_JSON = json.JSONDecoder(parse_int=str)
_NUMBER = rb"-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?"
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|' + _NUMBER)
_is_key_end = re.compile(rb"\s*:").match
_may_be_syntax = re.compile(rb'%b\Z|[^"]*+"' % _NUMBER).match
_may_end_key = re.compile(rb'[^"]{0,64}"\s*:').match
_ANCHOR_OR_BACKSLASH = re.compile(r"\\[\\Az]|(?<![\[\\])\^|(?<!\\)\$")
_MOST_ROUNDS = _MOST_ENCODINGS = 8


class Distinct:
    """Numbers the keys of an object that redaction made alike, so that no value is lost."""

    def __init__(self) -> None:
        self._keys: dict[str, str] = {}
        self._uses = Counter[str]()

    def key(self, raw: str, redacted: str) -> str:
        if raw not in self._keys:
            self._uses[redacted] += 1
            uses = self._uses[redacted]
            self._keys[raw] = redacted if uses == 1 else f"{redacted} ({uses})"
        return self._keys[raw]


class TextRedactor:
    """Redacts one text at a time. `with_digests` keeps distinct matches distinct."""

    def __init__(self, search: Search, rules: Sequence[str], *, with_digests: bool) -> None:
        self._search, self._with_digests = search, with_digests
        # Such a pattern may match a string of some JSON, and yet nothing in the JSON as a whole.
        self.reads_each_string = any(
            rule.startswith(PATTERN) and _ANCHOR_OR_BACKSLASH.search(rule) for rule in rules
        )

    def text(self, text: str, found: Found) -> str:
        data = text.encode(errors="surrogatepass")
        if not self.reads_each_string and b"]" not in data and not self._search.may_match(data):
            return text  # as most are, so save the time
        redacted = self.data(data, found)
        return text if redacted is data else _decoded(redacted)

    def data(self, data: bytes, found: Found, depth: int = 0) -> bytes:
        """The same in UTF-8. Returns its argument itself where there is nothing to change."""
        if not self._with_digests and b"]" in data and WITH_DIGEST.search(data):
            data = WITH_DIGEST.sub(rb"[\1]", data)
        # A placeholder gives its neighbours a new edge, at which a pattern may now match.
        written = data
        for _ in range(_MOST_ROUNDS):
            if (redacted := self._once(data, found, depth)) == data:
                return data
            data = redacted
        return self._placeholder(OWN_WORD, written)

    def named(self, name: str, text: str, found: Found) -> str:
        """A value whose field's name may be what makes it a secret or a phone number."""
        if text.startswith(("[", "{")) and _is_json(text.encode(errors="surrogatepass")):
            opening = f"{{{json.dumps(name)}: "
            if self.text(opening, Found()) == opening:  # or a user's pattern takes the name
                return self.text(f"{opening}{text}}}", found).removeprefix(opening)[:-1]
        text, quote = self.text(text, found), b"'" if '"' in text else b'"'
        before = b'"%b": %b' % (name.encode(errors="replace"), quote)
        data = text.encode(errors="surrogatepass")
        hits = [
            Hit(start - len(before), end - len(before), rule)
            for start, end, rule in self._search.hits(before + data + quote)
            if len(before) <= start and end <= len(before) + len(data)
        ]
        return self.text(_decoded(self._replaced(data, hits, found)), found) if hits else text

    def _once(self, data: bytes, found: Found, depth: int) -> bytes:
        hits = self._search.hits(data)
        if not hits and not self.reads_each_string:
            return data
        if (
            _may_be_json(data)
            and (self.reads_each_string or any(_may_break_json(data, hit) for hit in hits))
            and depth < _MOST_ENCODINGS
            and _is_json(data)
        ):
            redacted = self._each_token(data, found, depth)
            return redacted if redacted != data else self._whole_tokens(data, hits, found)
        if not hits and b"\\" in data:
            hits = self._search.hits(data, through_escapes=False)
        return self._replaced(data, hits, found)

    def _each_token(self, data: bytes, found: Found, depth: int) -> bytes:
        keys = Distinct()

        def redacted(token: re.Match[bytes]) -> bytes:
            raw = token[0].strip(b'"') if b"\\" not in token[0] else _unquoted(token[0])
            if not self.reads_each_string and not self._search.may_match(raw):
                return token[0]
            if (new := self.data(raw, found, depth + 1)) == raw:
                return token[0]
            text = _decoded(new)
            if _is_key_end(data, token.end()):
                text = keys.key(_decoded(raw), text)
            return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")

        return _TOKEN.sub(redacted, data)

    def _whole_tokens(self, data: bytes, hits: list[Hit], found: Found) -> bytes:
        """For matches that no string holds by itself, such as a value with its key."""
        waiting = hits[::-1]

        def redacted(token: re.Match[bytes]) -> bytes:
            while waiting and waiting[-1].end <= token.start():
                waiting.pop()
            raw = token[0].strip(b'"')
            if not waiting or waiting[-1].start >= token.end() or PLACEHOLDER.fullmatch(raw):
                return token[0]
            found[waiting[-1].rule] += 1
            return b'"%b"' % self._placeholder(waiting[-1].rule, raw)

        return _TOKEN.sub(redacted, data) if hits else data

    def _replaced(self, data: bytes, hits: list[Hit], found: Found) -> bytes:
        parts, at = list[bytes](), 0
        for start, end, rule in hits:
            parts += data[at:start], self._placeholder(rule, data[start:end])
            found[rule] += 1
            at = end
        return b"".join([*parts, data[at:]])

    def _placeholder(self, rule: str, match: bytes) -> bytes:
        word = rule if rule in SHAPES else OWN_WORD
        if self._with_digests:
            word += f":{hashlib.sha256(match).hexdigest()[:16]}"
        return f"[{word}]".encode()


def _may_break_json(data: bytes, hit: Hit) -> bool:
    """False where the match is sure to lie within one string that is no key."""
    return (
        hit.rule not in SHAPES
        or bool(_may_be_syntax(data, hit.start, hit.end))
        or bool(_may_end_key(data, hit.end))
    )


def _is_json(data: bytes) -> bool:
    try:
        _JSON.decode(_decoded(data))
    except ValueError, RecursionError:
        return False
    return True


def _unquoted(token: bytes) -> bytes:
    return str(_JSON.decode(_decoded(token))).encode(errors="surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
