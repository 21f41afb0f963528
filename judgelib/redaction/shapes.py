"""What each built-in kind looks like.

A change here, or in what this imports, changes the keys of the texts that it touches, and users
pay to judge those again.
"""

import re
from functools import partial

from judgelib.redaction import names, numbers, secrets
from judgelib.redaction.names import after, given_to
from judgelib.redaction.spans import Shape, Span, Take

# Scripts that put no spaces between words are left out, or a match would take a whole sentence.
_LETTER = r"A-Za-z\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{24f}\x{370}-\x{52f}"
_LOCAL = rf"[{_LETTER}0-9_][{_LETTER}0-9_.%+-]*"
_EMAIL = rf"(?:\b[A-Za-z.]*[OoDd]')?{_LOCAL}(?:@|%40)(?:[{_LETTER}0-9-]+\.)+[{_LETTER}]{{2,}}"
_FILE_ENDING = re.compile(rb"(?:\.min)?\.(?:png|jpe?g|gif|svg|webp|avif|js|css|json|tgz)\Z")
_has_domain = re.compile(rb"\.[A-Za-z\x80-\xff]{2,}\Z").search


def _email(text: bytes, start: int, end: int) -> list[Span]:
    if text.startswith(b"()", end) or text.startswith(b"git@", start):  # a@b.transpose()
        return []
    if ending := _FILE_ENDING.search(text, max(start, end - 9), end):
        end = ending.start()  # a file may be named for an address, but icon@2x.png is not
        return [(start, end)] if _has_domain(text, start, end) else []
    return [(start, end)]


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
_NO_CREDENTIAL = (
    r"(?i)(?:page|next|continuation|pagination|sync|cursor|idempotency|request|client)[_-]?token"
)
_key, _token = partial(secrets.key, shortest=8), partial(secrets.key, shortest=12)


def _sk_key(text: bytes, start: int, end: int) -> list[Span]:
    """OpenAI, Anthropic and others begin a key with sk-, and so may a slug or a CSS class."""
    key = text[start:end]
    parts = [part for part in re.split(rb"[-_]", key) if len(part) >= 12] + [key] * (len(key) >= 40)
    is_issued = any(secrets.is_random(part) and not secrets.is_stand_in(part) for part in parts)
    return [(start, end)] if is_issued else []


def _from(mark: bytes, less: int = 0) -> Take:
    """What a match holds after the first such mark, less its last bytes, unless a stand-in."""
    find_mark = re.compile(mark).search

    def take(text: bytes, start: int, end: int) -> list[Span]:
        found = find_mark(text, start + 1, end)
        assert found
        span = found.end(), end - less
        return [] if secrets.is_stand_in(text[slice(*span)]) else [span]

    return take


SHAPES = {
    "email": [Shape(_EMAIL, _email, may_nest=False)],
    "phone": [
        Shape(numbers.INTERNATIONAL, numbers.take_international),
        Shape(numbers.LOCAL, numbers.take_local),
        given_to(names.PHONE, numbers.named_phone),
        after(names.PHONE + r"""(?: is)?["'`*_.:=#> -]{1,6}""", r"\(?\+?\d", numbers.named_phone),
    ],
    "card": [Shape(numbers.CARD, numbers.take_card)],
    "secret": [
        Shape(rf"\b(?:{'|'.join(_ISSUED_KEYS)})"),
        Shape(r"\bsk-[\w-]{20,}", _sk_key),
        Shape(_PRIVATE_KEY),
        after(r"(?i:\bbearer)[ \t]+", r"[\w.~+/-]{12}", _token),
        Shape(
            rf"""(?i:authorization{names.IS}["'`]?basic) [A-Za-z0-9+/]{{8,}}=*""", _from(b"[Cc] ")
        ),
        Shape(rf"""(?i:\bcookie){names.IS}["'`]?[\w.-]+=[^\n"'`]{{12,}}""", _from(b"=")),
        Shape(r"""://[^\s/:@"']*:/?[^\s/"']+@""", _from(b":", less=1)),
        given_to(names.KEY, _key),
        given_to(names.TOKEN, _token, unless=_NO_CREDENTIAL),
        given_to(names.PASSWORD, secrets.password),
        # An element of XML, and an option of a command.
        after(f"(?:{names.KEY}|{names.TOKEN})>", r"[^\s<>]+</", _key),
        after(f"{names.PASSWORD}>", r"[^\s<>]+</", secrets.password),
        after(f"--(?:{names.KEY}|{names.TOKEN}) ", "", _token),
        after(f"--{names.PASSWORD} ", "", secrets.password),
    ],
}
