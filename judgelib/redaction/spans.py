"""How a rule says which bytes of a text to take out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

type Span = tuple[int, int]
type Take = Callable[[bytes, int, int], Sequence[Span]]  # from a text, and a match's start and end


class Shape(NamedTuple):
    """An RE2 pattern, and what to take out for a match: nothing where it only looks alike."""

    pattern: str
    take: Take = lambda _, start, end: [(start, end)]
    may_nest: bool = True  # whether a real one may begin inside a look-alike
