"""Applying the rules under `redact` to columns, plain values, rendered texts and names."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from judgelib.cells.values import plain_cells, valid_text
from judgelib.config.redact import Rules
from judgelib.redaction.names import is_inner, telling_name
from judgelib.redaction.search import PATTERN, WITH_DIGEST, Search
from judgelib.redaction.text import JSON_OPENING, Distinct, TextRedactor
from judgelib.redaction.text import Found as Found
from judgelib.store.formats import digest

Sources = tuple[tuple[str, str], ...]  # each derived column, with each name that its SQL reads
_Names = tuple[str, ...]  # those of a value that tell what it is

_SHORT = 24  # characters. Such values recur, as roles and types do
_FEW = 64  # texts, for which Arrow's compiling of the patterns costs more than it saves


def rule_names(rules: Rules) -> tuple[str, ...]:
    """The rules as a judge holds them, whatever their order."""
    return tuple(sorted({r if isinstance(r, str) else PATTERN + r.pattern for r in rules}))


def sealed(rules: Sequence[str]) -> tuple[str, ...]:
    """The rules as they may be stored. A user's pattern may spell what it is meant to hide."""
    return tuple(f"pattern {digest(r)}" if r.startswith(PATTERN) else r for r in rules)


def unsealed(stored: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """Stored rules as they can run. A pattern that is not among the `known` ones stays sealed."""
    patterns = dict(zip(sealed(known), known, strict=True))
    return tuple(patterns.get(rule, rule) for rule in stored)


class Redactor:
    """Replaces what some rules find with a placeholder. This one has none, and changes nothing.

    A `field` is the name of the column that a value is from: under `password`, any word is one.
    """

    rules: Sequence[str] = ()

    def column(self, column: pa.ChunkedArray | list[Any], found: Found, field: str = "") -> Any:
        """A column that a template is about to read: of a table, or of plain values."""
        return column

    def texts(self, texts: pa.LargeStringArray, found: Found) -> pa.LargeStringArray:
        """What a template made, before it is cut to length."""
        return texts

    def value(self, value: Any, found: Found, field: str = "") -> Any:
        """A plain value, however nested. A whole number that is a match becomes text."""
        return value

    def name(self, name: str, field: str = "") -> str:
        """An id, segment or cluster. Each match leaves a digest, so distinct ones stay distinct."""
        return name

    def names(self, names: pl.Series, field: str = "") -> pl.Series:
        """The same for a String series."""
        return names


class _RuledRedactor(Redactor):
    def __init__(self, rules: Sequence[str], sources: Sources) -> None:
        self.rules, search = rules, Search(rules)
        self._plain = TextRedactor(search, rules, with_digests=False)
        self._digested = TextRedactor(search, rules, with_digests=True)
        suspects = [*search.patterns, r"\\", WITH_DIGEST.pattern.decode()]
        suspects += [JSON_OPENING] if self._plain.reads_each_string else []
        self._suspect = "|".join(f"(?:{pattern})" for pattern in suspects)
        self._is_clean = lru_cache(4096)(
            lambda text, told=(): _redacted(self._plain, text, Found(), told) == text
        )
        self._told = lru_cache(4096)(partial(_telling_names, sources))

    def column(self, column: pa.ChunkedArray | list[Any], found: Found, field: str = "") -> Any:
        told = self._told(field)
        if not isinstance(column, list):
            if not told and valid_text(column) is not None:
                chunks = column.cast(pa.large_string()).chunks
                return pa.chunked_array([self.texts(c, found) for c in chunks], pa.large_string())
            column = plain_cells(column)
        return [self._value(cell, found, told) for cell in column]

    def texts(self, texts: pa.LargeStringArray, found: Found) -> pa.LargeStringArray:
        return self._each_suspect(texts, lambda data: self._plain.data(data, found))

    def value(self, value: Any, found: Found, field: str = "") -> Any:
        return self._value(value, found, self._told(field))

    def name(self, name: str, field: str = "") -> str:
        return _redacted(self._digested, name, Found(), self._told(field))

    def names(self, names: pl.Series, field: str = "") -> pl.Series:
        if self._told(field):
            raw = names.drop_nulls().unique()
            return names.replace(
                raw, pl.Series([self.name(n, field) for n in raw], dtype=pl.String)
            )
        found, texts = Found(), names.to_arrow().cast(pa.large_string())
        redacted = self._each_suspect(texts, lambda data: self._digested.data(data, found))
        return names if redacted is texts else pl.Series(names.name, redacted)

    def _value(self, value: Any, found: Found, told: _Names) -> Any:
        if isinstance(value, str):
            if len(value) <= _SHORT and self._is_clean(value, told):
                return value
            return _redacted(self._plain, value, found, told)
        if isinstance(value, dict):
            inner = {
                k: v and self._value(v, found, told if told and is_inner(k) else self._told(k))
                for k, v in value.items()
            }
            return inner if all(map(self._is_clean, inner)) else self._rekeyed(inner, found)
        if isinstance(value, list):
            return [self._value(inner, found, told) for inner in value]
        if type(value) is int or (type(value) is float and value.is_integer()):
            digits = str(int(value))
            return value if (text := self._value(digits, found, told)) == digits else text
        return value

    def _each_suspect(
        self, texts: pa.LargeStringArray, redact: Callable[[bytes], bytes]
    ) -> pa.LargeStringArray:
        """Only the texts that may hold a match pass through Python."""
        if len(texts) <= _FEW:
            is_suspect = texts.is_valid()
        else:
            is_suspect = pc.match_substring_regex(texts, self._suspect).fill_null(False)
        raw = texts.filter(is_suspect).view(pa.large_binary()).to_pylist()
        if (redacted := list(map(redact, raw))) == raw:
            return texts
        new = pa.array(redacted, pa.large_binary()).view(pa.large_string())
        return pc.replace_with_mask(texts, is_suspect, new)

    def _rekeyed(self, fields: dict[str, Any], found: Found) -> dict[str, Any]:
        keys = Distinct()
        for key in filter(self._is_clean, fields):
            keys.key(key, key)
        return {keys.key(key, self._plain.text(key, found)): v for key, v in fields.items()}


def _redacted(redactor: TextRedactor, text: str, found: Found, told: _Names) -> str:
    if not told:
        return redactor.text(text, found)
    for name in told:
        text = redactor.named(name, text, found)
    return text


def _telling_names(sources: Sources, field: str) -> _Names:
    names = [field, *(source for column, source in sources if column == field)]
    return tuple(filter(None, map(telling_name, names)))


@lru_cache(maxsize=16)
def redactor_for(rules: tuple[str, ...], sources: Sources = ()) -> Redactor:
    """A derived column counts as having the names of its `sources` too."""
    return _RuledRedactor(rules, sources) if rules else Redactor()
