"""Keys and passwords, and the code and stand-ins that are found in their places."""

import re
from collections.abc import Callable

from judgelib.redaction.spans import Span

_QUOTED = re.compile(rb"""\*{0,2}(?:"([^"\n]{4,})"|'([^'\n]{4,})'|`([^`\s]{4,})`)""")
_OPENING = re.compile(rb"""(\*{0,2})["'`]?(?i:token )?""")
# A mark that could end a value is part of it, unless a space or the next `name=` follows.
_BARE = re.compile(
    rb"""(?![,;:(\[{|])(?:[^\s"'`<>,;&|(){}\[\]\xe2-\xef]"""
    rb"|[,;&|(){}\[\]](?=[\w!@#$%^&*])(?![\w.\[\]-]{1,40}[=:]))++"
)
_ENOUGH = 256  # bytes of a bare value to judge it by, so that time stays linear
_STAND_IN = re.compile(
    rb"\$(?:[{(]|[A-Z_]+$|[a-z_]+$)|%(?:\(|s\b|\w+%$)|\{\{|<.*>$|\{.*\}$|\[.*\]$|\W+$"  # a variable
    rb"|[,:;)\]}].*[,:(\[{]\s*$"  # what lies between a string that ends in `password:` and the next
    rb"|[~.]*(?:/[A-Z]?[a-z0-9_.-]+){2,}/?$|https?://|arn:|\d\d?-\d+$"
    rb"|(?i:x{4}|your[ _-]|(?:string|none|null|pass|true|false)$|(?:new|old|your|my)?_?password$"
    rb"|(?:my|the|enter|example)[ _-](?:[a-z]+[ _-])*(?:pass(?:word)?|secret|key|token|here)$)"
)
_CALL = re.compile(rb"[A-Za-z_][\w.]{0,80}[(\[]")
_VARIABLE = re.compile(rb"[a-z_]+\d?(?:\.[A-Za-z_-]+\d{0,3})+|(?:[a-z]+\d{0,3}_)+[a-z]+\d{0,3}")
_NAME_OF_A_SECRET = re.compile(rb"(?i)pass|pw|secret|hash|^self\.")
_ENVIRONMENT = (b"PASSWORD=", b"PASSWD=", b"_PASS=", b"Password=")
_WORKING_FOLDER = re.compile(rb"(?i)pwd\W{1,4}/[\w./-]*$")
_KEY_OPENING = re.compile(rb"(?!0x)[\w.~+/=-]{8}")
_has_digit, _has_letter = re.compile(rb"\d").search, re.compile(rb"[A-Za-z]").search
_has_sign = re.compile(rb"\d|\w[!@#$%^]|\w[&*]\w").search
_CHANGE_OF_CASE = re.compile(rb"[a-z][A-Z][A-Za-z]?[A-Z]")


def password(text: bytes, at: int) -> Span | None:
    """The password that begins here, after its name."""
    before = text[max(0, at - 12) : at]

    def is_real(value: bytes, is_quoted: bool) -> bool:
        if is_quoted:  # "Password is too short" is a message, and `" + name + "` is code
            has_word = value[:1].isalnum() and re.search(rb"[A-Za-z]\d", value)
            return b" " not in value or bool(has_word)
        may_be_code = before.endswith(b" = ") or _NAME_OF_A_SECRET.search(value)
        if (may_be_code and _VARIABLE.fullmatch(value)) or _WORKING_FOLDER.search(before + value):
            return False
        is_set = before.endswith(_ENVIRONMENT) and not value.isupper()
        return is_set or bool(_has_sign(value.rstrip(b"!")))

    return _value(text, at, 4, is_real)


def key(text: bytes, at: int, shortest: int) -> Span | None:
    """The key that begins here, after its name."""

    def is_real(value: bytes, is_quoted: bool) -> bool:
        is_word = is_quoted and value.isascii() and not value.startswith(b"0x")
        return b" " not in value and bool(is_word or _KEY_OPENING.match(value)) and is_random(value)

    return _value(text, at, shortest, is_real)


def is_random(value: bytes) -> bool:
    """Unlike the names that code has where a key would be."""
    is_mixed = _has_digit(value) or len(_CHANGE_OF_CASE.findall(value)) > 1
    return bool(is_mixed and _has_letter(value) and not _VARIABLE.fullmatch(value))


def is_stand_in(value: bytes) -> bool:
    """A variable, a path, or a blank to fill in."""
    return _STAND_IN.match(value[:_ENOUGH]) is not None


def _value(
    text: bytes, at: int, shortest: int, is_real: Callable[[bytes, bool], bool]
) -> Span | None:
    if quoted := _QUOTED.match(text, at):
        value = quoted[group := quoted.lastindex or 0]
        if is_stand_in(value):
            return None
        if len(value) >= shortest and is_real(value, True):
            return quoted.span(group)
    opening = _OPENING.match(text, at)
    assert opening
    start, is_bold = opening.end(), bool(opening[1])
    value = _bare(text, start, start + _ENOUGH, is_bold)
    if len(value) < shortest or _CALL.match(text, start) or is_stand_in(value):
        return None
    if not is_real(value, False):
        return None
    return start, start + len(_bare(text, start, len(text), is_bold))


def _bare(text: bytes, start: int, end: int, is_bold: bool) -> bytes:
    """Less the full stop of its sentence, and the stars that close Markdown's emphasis."""
    value = found[0].rstrip(b".") if (found := _BARE.match(text, start, end)) else b""
    return value.rstrip(b"*.") if is_bold or value.endswith(b"**") else value
