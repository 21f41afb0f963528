"""Indenting JSON as the judge reads it, with its escapes decoded. Only white space changes."""

import re

MOST_LEVELS = 30
_WIDTH = 76  # a list or object of plain values stays on one line if it fits

_STRING = r'"(?!"")(?:[^"\\]++|\\.)*+"'
_SCALAR = rf"{_STRING}|-?\d[\d.eE+-]*+|true|false|null|NaN|-?Infinity|\[\s*+\]|\{{\s*+\}}"
_LONG_STRING = r'""".*?"""(?=\s*+(?:[,:\]}]|\Z))'
_NEXT = re.compile(r"\s*+(?:([,:])|([\]}]))")
_CLOSING_QUOTES = re.compile(r'\s*+"""')


def _member(opening: str) -> re.Pattern[str]:
    return re.compile(
        rf"\s*+(?:(?P<key>{_STRING})\s*+:\s*+)?"
        rf"(?:(?P<plain>{_SCALAR})|(?P<opening>{opening})|(?P<long>{_LONG_STRING}))",
        re.DOTALL,
    )


# A string that starts as JSON is tried as JSON first.
_MEMBERS = _member(r'[\[{]|"""\s*+(?:\{(?=\s*+")|\[(?=\s*+["{\[]))'), _member(r"[\[{]")


def indented(text: str, start: int = 0) -> tuple[str, int] | None:
    """The list or object at this place of the text, and where it ends. None if there is none."""
    if text[start : start + 1] not in ("[", "{"):
        return None
    for member in _MEMBERS:
        try:
            return _container(text, start + 1, text[start], member, 1)
        except ValueError:
            continue
    return None


def _container(
    text: str, at: int, opening: str, member: re.Pattern[str], level: int
) -> tuple[str, int]:
    items, is_flat = [], True
    while True:
        if level > MOST_LEVELS or not (found := member.match(text, at)):
            raise ValueError
        key, value, inner, long = found.groups()
        at = found.end()
        if inner:
            value, at = _container(text, at, inner, member, level + 1)
            is_flat = False
        elif long:
            # Its first line goes below the quotes, so that code keeps its shape.
            value = '"""\n  ' + long[3:].replace("\n", "\n  ") if "\n" in long else long
        if not (after := _NEXT.match(text, at)):
            raise ValueError
        items.append(f"{key}: {value}{after[1] or ''}" if key else value + (after[1] or ""))
        at = after.end()
        if closing := after[2]:
            break
    if opening[0] == '"':
        if not (quotes := _CLOSING_QUOTES.match(text, at)):
            raise ValueError
        at, closing = quotes.end(), closing + '"""'
    line = " ".join(items)
    is_record = level == 1 and opening == "{" and len(items) > 1
    if is_flat and not is_record and len(line) <= _WIDTH and "\n" not in line:
        return opening + line + closing, at
    return "\n".join([opening, *items]).replace("\n", "\n  ") + "\n" + closing, at
