"""Phone and card numbers, and the runs of digits that only look like them."""

import re
from collections.abc import Callable
from functools import lru_cache

from judgelib.redaction.spans import Span, Take

_SPACES, _DASHES = r" \x{a0}\x{202f}", r"\x{2010}-\x{2013}\-"  # models write the rarer ones
_SPACE, _DASH, _GAP = f"[{_SPACES}]", f"[{_DASHES}]", f"[{_SPACES}{_DASHES}]"
_ANY_GAP = f"[.{_SPACES}{_DASHES}]"
_EDGE = r"(?:\b_{0,2}|%(?:2[02C]|3[AD]|0A))"  # also of italics, or of an escape in a URL

INTERNATIONAL = rf"(?:\+|%2[Bb])[1-9][\d().{_SPACES}{_DASHES}]{{7,22}}\d"
LOCAL = (
    rf"(?:\b1{_ANY_GAP}?)?\(\d{{3}}\){_GAP}?\d{{3}}{_ANY_GAP}\d{{4}}"
    rf"|{_EDGE}(?:1{_ANY_GAP})?[2-9]\d\d(?:{_GAP}\d{{3}}{_DASH}|\.\d{{3}}\.)\d{{4}}"
    rf"|(?:{_EDGE}0[1-9]\d{{0,3}}{_GAP}|\(0[1-9]\d{{0,3}}\){_SPACE}?)\d{{3,4}}{_GAP}?\d{{3,4}}"
)
CARD = (
    rf"{_EDGE}[2-6]\d{{3}}(?:\d{{10,12}}|(?:[+{_SPACES}{_DASHES}]\d{{4}}){{3}}(?:{_GAP}\d{{3}})?"
    rf"|{_GAP}\d{{6}}{_GAP}\d{{4,5}})_{{0,2}}\b"
)

_LEAD = re.compile(rb"_+|%(?!2[Bb])..")
_JOINED_BEFORE = re.compile(
    rb"(?:[A-Za-z0-9$^]|\d\.|[\d)]\*\*?|[A-Za-z0-9]-|\xe2\x82\xac|\xc2\xa3)\Z"
)
_JOINED_AFTER = re.compile(
    rb"_*[A-Za-wyz0-9]|%(?![0-9A-F]{2})|-[A-Za-z0-9]|\.(?!0\b)\d|[:/]\d\d?\b(?!/)"
)
_DATE_OR_DECIMAL = re.compile(
    rb"\+?(?:(?:(?:19|20)\d\d[-.]\d\d[-.]\d\d|\d\d[-.]\d\d[-.](?:19|20)\d\d)\b|\d+\.\d+(?: |$))"
)
_ANY_NUMBER = re.compile(
    rb"""["'`*_]{0,3}(\(?\+?\d(?:[\d ().-]|\xc2\xa0|\xe2\x80[\x90-\x93\xaf]){5,20}\d)"""
)
_ISSUED = re.compile(rb"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}(?:\d{3})?|3[47]\d{13}|3[068]\d{12}")
_DIGITS = b"0123456789"
_NOT_DIGITS = bytes(set(range(256)) - set(_DIGITS))


def named_phone(text: bytes, at: int) -> Span | None:
    """The number that begins here, after a word that says what it is."""
    number = _ANY_NUMBER.match(text, at)
    return number and _longest(text, *number.span(1), lambda digits: _is_phone(digits, 7, 15))


def _standing_alone(is_real: Callable[[bytes], bool]) -> Take:
    def take(text: bytes, start: int, end: int) -> list[Span]:
        if text[start] != ord("%") and _JOINED_BEFORE.search(text, max(0, start - 3), start):
            return []
        lead = _LEAD.match(text, start)
        span = _longest(text, lead.end() if lead else start, end, is_real)
        return [span] if span else []

    return take


def _longest(text: bytes, start: int, end: int, is_real: Callable[[bytes], bool]) -> Span | None:
    """The longest run of these groups of digits that is real, and no part of another."""
    number = text[start:end].rstrip(b"_")
    while number:
        if not _JOINED_AFTER.match(text, stop := start + len(number)) and is_real(number):
            return start, stop + 2 * text.startswith(b".0", stop)  # a float column's
        number = number.rstrip(_DIGITS).rstrip(_NOT_DIGITS)
    return None


def _is_phone(number: bytes, fewest: int = 10, most: int = 11) -> bool:
    digits = number.translate(None, _NOT_DIGITS)
    return fewest <= len(digits) <= most and not _DATE_OR_DECIMAL.match(number)


@lru_cache(maxsize=4096)
def _is_international(number: bytes) -> bool:
    """By its country's lengths alone, which the library's releases seldom change."""
    import phonenumbers

    number = number.upper().replace(b"%2B", b"+")
    if not _is_phone(number, 9, 15):
        return False
    try:
        parsed = phonenumbers.parse(f"+{number.translate(None, _NOT_DIGITS).decode()}")
    except phonenumbers.NumberParseException:
        return False
    possible = phonenumbers.ValidationResult.IS_POSSIBLE
    return phonenumbers.is_possible_number_with_reason(parsed) == possible


def _is_card(number: bytes) -> bool:
    from stdnum import luhn

    digits = number.translate(None, _NOT_DIGITS)
    return bool(_ISSUED.fullmatch(digits)) and bool(luhn.is_valid(digits.decode()))


take_international = _standing_alone(_is_international)
take_local = _standing_alone(_is_phone)
take_card = _standing_alone(_is_card)
