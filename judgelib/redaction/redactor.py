"""Applying the rules under `redact` to columns, plain values and rendered texts."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

from judgelib.config.redact import Rules

Found = Counter[str]  # how many matches each rule had


def rule_names(rules: Rules) -> tuple[str, ...]:
    """The rules as the judge version holds them."""
    return tuple(r if isinstance(r, str) else f"pattern:{r.pattern}" for r in rules)


class Redactor:
    """Replaces what some rules find with a placeholder."""

    def __init__(self, rules: Sequence[str]) -> None:
        if rules:
            raise NotImplementedError

    def column(self, column: pa.ChunkedArray | list[Any], found: Found) -> Any:
        """A column that a template is about to read: of a table, or of plain values."""
        return column

    def texts(self, texts: pa.LargeStringArray, found: Found) -> pa.LargeStringArray:
        """What a template made, before it is cut to length."""
        return texts


@lru_cache(maxsize=16)
def redactor_for(rules: tuple[str, ...]) -> Redactor:
    return Redactor(rules)
