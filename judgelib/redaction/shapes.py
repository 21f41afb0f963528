"""What each built-in kind looks like.

A change here changes the keys of the texts that it touches, and users pay to judge those again.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

type Span = tuple[int, int]
type Match = Any  # of RE2, in UTF-8


class Shape(NamedTuple):
    """An RE2 pattern, and what to take out of a match: None where it only looks alike."""

    pattern: str
    take: Callable[[Match], Span | None] = lambda match: match.span()
    may_nest: bool = True  # whether a real one may begin inside a look-alike


def _last_group(match: Match) -> Span:
    return tuple(match.span(match.lastindex))


# Scripts that put no spaces between words are left out, or a match would take a whole sentence.
_LETTER = r"A-Za-z\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{24f}\x{370}-\x{52f}"
_LOCAL = rf"[{_LETTER}0-9_][{_LETTER}0-9_.%+-]*"
_EMAIL = rf"(?:\b[A-Za-z.]*[OoDd]')?{_LOCAL}(?:@|%40)(?:[{_LETTER}0-9-]+\.)+[{_LETTER}]{{2,}}"
_FILE_ENDINGS = (b".png", b".jpg", b".jpeg", b".gif", b".svg", b".webp", b".js", b".css", b".json")


def _email(match: Match) -> Span | None:
    text, (start, end) = match.string, match.span()
    is_call = text.startswith(b"()", end)  # a@b.transpose()
    is_path = text.startswith(b"git@", start) or text.endswith(_FILE_ENDINGS, start, end)
    return None if is_call or is_path else (start, end)


_JOINED_BEFORE = re.compile(rb"(?:[A-Za-z0-9$#^*]|\d[.,]|[A-Za-z0-9]-|\xe2\x82\xac|\xc2\xa3)\Z")
_JOINED_AFTER = re.compile(rb"[A-Za-wyz0-9_%]|-[A-Za-z0-9]|\.(?!0\b)\d|[:/]\d\d?\b(?!/)")
_DATE = re.compile(rb"\+?(?:(?:19|20)\d\d[-.]\d\d[-.]\d\d|\d\d[-.]\d\d[-.](?:19|20)\d\d)\b")
_DECIMAL = re.compile(rb"\+?\d+\.\d+(?: |$)")
_DIGITS = re.compile(rb"\d+\)?")
_NOT_DIGITS = bytes(set(range(256)) - set(b"0123456789"))


def _number(is_real: Callable[[bytes], bool]) -> Callable[[Match], Span | None]:
    """The longest run of the match's groups of digits that is real, and no part of another."""

    def take(match: Match) -> Span | None:
        text, (start, end) = match.string, match.span(match.lastindex or 0)
        if _JOINED_BEFORE.search(text[max(0, start - 3) : start]):
            return None
        for stop in reversed([group.end() for group in _DIGITS.finditer(text, start, end)]):
            if not _JOINED_AFTER.match(text, stop) and is_real(text[start:stop]):
                return start, stop + 2 * text.startswith(b".0", stop)  # a float column's
        return None

    return take


def _phone_of(fewest: int, most: int) -> Callable[[bytes], bool]:
    return lambda number: (
        fewest <= len(number.translate(None, _NOT_DIGITS)) <= most
        and not _DATE.match(number)
        and not _DECIMAL.match(number)
    )


@lru_cache(maxsize=4096)
def _is_international(number: bytes) -> bool:
    """By its country's lengths alone, which the library's releases seldom change."""
    import phonenumbers

    try:
        parsed = phonenumbers.parse(number.decode()) if _phone_of(9, 15)(number) else None
    except phonenumbers.NumberParseException:
        return False
    possible = phonenumbers.ValidationResult.IS_POSSIBLE
    return parsed is not None and phonenumbers.is_possible_number_with_reason(parsed) == possible


_ISSUED = re.compile(rb"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}(?:\d{3})?|3[47]\d{13}|3[068]\d{12}")


def _is_card(number: bytes) -> bool:
    from stdnum import luhn

    digits = number.translate(None, _NOT_DIGITS)
    return bool(_ISSUED.fullmatch(digits)) and bool(luhn.is_valid(digits.decode()))


_CARD = r"\b[2-6]\d{3}(?:\d{10,12}|(?:[ \x{a0}-]\d{4}){3}(?:[ -]\d{3})?|[ -]\d{6}[ -]\d{4,5})\b"
_NORTH_AMERICAN = (
    r"(?:\b1[ .-]?)?\(\d{3}\) ?\d{3}[ .-]\d{4}"
    r"|\b(?:1[ .-])?[2-9]\d\d(?:[ -]\d{3}-|\.\d{3}\.)\d{4}"
)
_NATIONAL = r"(?:\b0[1-9]\d{0,3}[ -]|\(0[1-9]\d{0,3}\) ?)\d{3,4}[ -]?\d{3,4}"
_PHONE_WORDS = r"(?:tele|cell|mobile)?phones?|tel|mobile|cell|fax|whatsapp|msisdn"
_NAMED_PHONE = (
    rf"(?:(?i:(?:\b|_)(?:{_PHONE_WORDS}|(?:call|text|reach) (?:me|us) (?:at|on)))|Phone)"
    r"""(?i:[ _-]?(?:number|no))?(?: is)?["'.:=# \[]{1,6}(\(?\+?\d[\d ().-]{5,20}\d)"""
)

_ISSUED_KEYS = (
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}",  # Stripe
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
    r"AIza[\w-]{35}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}[\w-]",  # Google
    r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{15,}|hooks\.slack\.com/services/T\w+/B\w+/\w{16,}",
    r"(?:hf|npm|gsk|r8)_[A-Za-z0-9]{30,}|(?:xai|pplx)-[A-Za-z0-9]{40,}|lsv2_[a-z]{2}_\w{32,}",
    r"pypi-AgE[\w-]{20,}|SG\.[\w-]{20,}\.[\w-]{20,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",  # a JWT
)
# The lines of a block that was cut off before its end are taken too.
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s+[A-Za-z-]+: [^\n]*)*"
    r"(?:\s*[A-Za-z0-9+/=]{16,})+(?:[\sA-Za-z0-9+/=]*-----END [A-Z ]+-----)?"
)
_PASSWORD_WORDS = r"pass(?:word|wd|phrase)|pwd"
_KEY_WORDS = (
    r"secret|(?:api|secret|access|private|account|subscription)[ _-]?key|token|authorization"
)
_IS = r"""["']?\]?(?:[ \t]*(?::=|=>|[:=])[ \t]*| is:? )"""
_PASSWORD = (
    rf"(?i:{_PASSWORD_WORDS}){_IS}"
    r"""(?:"([^"\n]{4,})"|'([^'\n]{4,})'|`([^`\s]{4,})`|([^\s"'`,;&<>(){}\[\]]{4,}))"""
)
# A variable, a path, a blank to fill in, or the JSON after a string that ends in `password:`.
_STAND_IN = re.compile(
    rb"\$[{(]|\$[A-Z_]+$|\$[a-z_]+$|%[(s]|%\w+%$|[<{/~,:\]}]|\W+$"
    rb"|(?i:x{4}|(?:your|my|the|enter|example)[ _-]|(?:string|none|null|pass)$"
    rb"|(?:new|old|your|my)?_?password$)"
)
_DOTTED_NAME = re.compile(rb"[a-z_]+\d?(?:\.[A-Za-z_]+\d{0,3})+|(?:[a-z]+\d{0,3}_)+[a-z]+\d{0,3}")
_NO_CREDENTIAL = re.compile(
    rb"(?:page|next|continuation|pagination|sync|cursor|idempotency|request|client)[_-]?token",
    re.IGNORECASE,
)
_has_digit, _has_letter = re.compile(rb"\d").search, re.compile(rb"[A-Za-z]").search
_has_sign = re.compile(rb"\d|\w[!@#$%^]").search
_CHANGE_OF_CASE = re.compile(rb"[a-z][A-Z][A-Za-z]?[A-Z]")


def _is_random(value: bytes) -> bool:
    """Unlike the names and the stand-ins that code has where a key would be."""
    is_mixed = _has_digit(value) or len(_CHANGE_OF_CASE.findall(value)) > 1
    is_name = _STAND_IN.match(value) or _DOTTED_NAME.fullmatch(value)
    return bool(is_mixed and _has_letter(value) and not is_name)


def _key(match: Match) -> Span | None:
    text, (start, end) = match.string, _last_group(match)
    is_other = _NO_CREDENTIAL.search(text, max(0, match.start() - 16), start)
    is_code = text[end : end + 1] in (b"(", b"[") or text.startswith(b"0x", start)
    return (start, end) if not is_other and not is_code and _is_random(text[start:end]) else None


def _password(match: Match) -> Span | None:
    text, (start, end) = match.string, _last_group(match)
    value, is_quoted = text[start:end], match.lastindex < 4
    if _STAND_IN.match(value):
        return None
    if is_quoted:  # "Password is too short" is a message, and `" + name + "` is code
        is_real = b" " not in value or (value[:1].isalnum() and re.search(rb"[A-Za-z]\d", value))
        return (start, end) if is_real else None
    value = value.rstrip(b".")
    if text[end : end + 1] in (b"(", b"[") or _DOTTED_NAME.fullmatch(value):
        return None
    is_variable = text.endswith((b"PASSWORD=", b"PASSWD=", b"Password="), 0, start)
    is_real = _has_sign(value.rstrip(b"!")) or (is_variable and not value.isupper())
    return (start, start + len(value)) if is_real else None


def _url_password(match: Match) -> Span | None:
    return None if _STAND_IN.match(match[1]) else _last_group(match)


SHAPES = {
    "email": [Shape(_EMAIL, _email, may_nest=False)],
    "phone": [
        Shape(r"\+[1-9][\d ().\x{a0}-]{7,22}\d", _number(_is_international)),
        Shape(
            f"{_NORTH_AMERICAN}|{_NATIONAL}",
            _number(_phone_of(10, 11)),
        ),
        Shape(_NAMED_PHONE, _number(_phone_of(7, 15))),
    ],
    "card": [Shape(_CARD, _number(_is_card))],
    "secret": [
        Shape(rf"\b(?:{'|'.join(_ISSUED_KEYS)})"),
        Shape(r"\b(sk-[\w-]{20,})", lambda m: m.span() if _is_issued(m[0]) else None),
        Shape(_PRIVATE_KEY),
        Shape(r"(?i:\bbearer)[ \t]+([\w.~+/-]{15,}[\w+/]=*)", _key),
        Shape(r"""(?i:authorization["']?[:=] *["']?basic) ([A-Za-z0-9+/]{8,}=*)""", _last_group),
        Shape(rf"""(?i:{_KEY_WORDS}){_IS}["'`]?(?i:token )?([\w.~+/-]{{15,}}[\w+/]=*)""", _key),
        Shape(_PASSWORD, _password),
        Shape(r"""://[^\s/:@"']*:([^\s/"']+)@""", _url_password),
    ],
}
# The names of fields that make their value a match, where it would be none by itself.
TELLING_NAME = re.compile(
    rf"(?:{_PASSWORD_WORDS}|{_KEY_WORDS}|(?:{_PHONE_WORDS})(?:[ _-]?(?:number|no))?)$",
    re.IGNORECASE,
)


def _is_issued(key: bytes) -> bool:
    """OpenAI, Anthropic and others begin a key with sk-, and so may a slug or a CSS class."""
    parts = re.split(rb"[-_]", key)
    return any(len(part) >= 12 and _is_random(part) for part in parts) or (
        len(key) >= 40 and _is_random(key)
    )
