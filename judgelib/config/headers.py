"""The rules for a gateway's headers. No error repeats what was typed, which may be a secret."""

import re

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]{1,100}", re.ASCII)
_OURS = re.compile(
    r"host|connection|accept(-encoding)?|content-(type|length|encoding)|transfer-encoding", re.I
)
_SECRET_NAME = re.compile(r"(?<![a-z])(auth|authorization)\b|(key|token|secret|password|cookie)$")
_SECRET_VALUE = re.compile(r"(?<![\w-])(bearer |basic |sk-|pk-)\S{6}|api_?key\W", re.I)


def is_header_value(value: str) -> bool:
    return value.isascii() and value.isprintable()


def named_headers(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not _NAME.fullmatch(name):
            raise ValueError("a header's name takes letters, digits and -, with no space or colon")
        if _OURS.fullmatch(name):
            raise ValueError(f"judgelib sets {name!r} itself; remove it")
    return headers


def plain_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in named_headers(headers).items():
        if not is_header_value(value):
            raise ValueError(f"the value of {name!r} must be ASCII text, with no line break")
        if _SECRET_NAME.search(name.lower()) or _SECRET_VALUE.search(value):
            raise ValueError(
                f"{name!r} looks like a secret, which a config file should not hold. Put it in an "
                f"environment variable, and write headers_env: {{{name}: VARIABLE}}"
            )
    return {name: value.strip() for name, value in headers.items()}
