"""The stream draws in rounds, which are asked for one after another, unless one is given up."""

from collections.abc import Iterable
from datetime import date

from judgelib.labels.newest_days import DEFAULT_DAYS
from judgelib.labels.records import Draw

type Round = list[Draw]
"""Draws that have the same rows in the same places: the stream's, or one that a command made."""


def is_outdated(old: Round, newest: date, criteria: set[str], *, has_common_text: bool) -> bool:
    """Whether the rest of one of the stream's rounds is worth less than a draw up to a newer day.

    That is so after a week, for a new common text, and for a new criterion.
    """
    days, has_more = (newest - old[0].last).days, criteria > {draw.criterion for draw in old}
    return days >= DEFAULT_DAYS or (days > 0 and has_common_text) or has_more


def replaces(new: Round, old: Round) -> bool:
    has_common = any(not (d.rows[0].weight or d.rows[0].same_as) for d in new)  # they come first
    criteria = {draw.criterion for draw in new}
    return is_outdated(old, new[0].last, criteria, has_common_text=has_common)


def asked_after(draw: Draw, draws: Iterable[Draw]) -> Iterable[Draw]:
    """Its criterion's later draws that were asked for only behind the last of its own rows."""
    rounds: dict[str, Round] = {}
    for other in draws:
        if other.stream and (rounds or other.stream == draw.stream):
            rounds.setdefault(other.stream, []).append(other)
    own = rounds.pop(draw.stream, [])
    for later in rounds.values():
        if replaces(later, own):
            return
        yield from (other for other in later if other.criterion == draw.criterion)
