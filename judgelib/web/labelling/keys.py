"""Which key gives which label."""

import re

from judgelib.config.criterion import Criterion

_DIGITS, _LETTERS = "1234567890", "bcdefghijklmopqrtvwxyz"  # A, N, S and U have other uses
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def keys_of(criterion: Criterion) -> dict[str, str]:
    """A number is typed as it is written, so that 7 never gives the seventh label."""
    numbers = {x: x.removeprefix("+") for x in criterion.labels if _NUMBER.fullmatch(x)}
    words = [label for label in criterion.labels if label not in numbers]
    return numbers | dict(zip(words, _LETTERS if numbers else _DIGITS + _LETTERS, strict=False))
