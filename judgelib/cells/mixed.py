"""A column of JSON's values, in which each keeps its own type whatever its neighbours are."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import msgspec
import pyarrow as pa

MAX_DEPTH = 100
_PLAIN_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode


class _MixedArray(pa.ExtensionArray):  # type: ignore[misc]
    def to_pylist(self, **_: Any) -> list[Any]:
        return [text and _value(text) for text in self.storage.to_pylist()]


class Mixed(pa.ExtensionType):  # type: ignore[misc]
    """Each value is stored as JSON, and `to_pylist` gives it back."""

    def __init__(self) -> None:
        super().__init__(pa.binary(), "judgelib.mixed")

    def __arrow_ext_class__(self) -> type[pa.ExtensionArray]:
        return _MixedArray

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, *_: Any) -> Self:
        return cls()


_MIXED = Mixed()


def exact_column(values: Sequence[Any]) -> pa.Array:
    """Of a plain type where that changes no value, and else Mixed."""
    kinds = set(map(type, values))
    kind, *others = kinds - {type(None)} or {str}
    # SQL would take a null among fractions for one, and COALESCE(x, 0) would give 0.0.
    if kind in _PLAIN_TYPES and not others and kinds != {float, type(None)}:
        with suppress(OverflowError):
            return pa.array(values, _PLAIN_TYPES[kind])
    texts = [None if value is None else _encode(value) for value in values]
    return _MIXED.wrap_array(pa.array(texts, pa.binary()))


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    return bool(level)


def _value(text: bytes) -> Any:
    """One that is too deep to be walked stays text, which a template calls unreadable."""
    with suppress(RecursionError):
        value = _decode(text)
        if text.count(b"[") + text.count(b"{") <= MAX_DEPTH or not is_too_deep(value):
            return value
    return text.decode()
