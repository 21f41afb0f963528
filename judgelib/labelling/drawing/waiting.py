"""The drawn rows that wait for a held-out label, in the order in which to ask for them."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from judgelib.config import Config
from judgelib.labels.draws import LONGEST_GAP
from judgelib.labels.newest_days import DEFAULT_DAYS
from judgelib.labels.records import Draw, DrawnRow
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule

type Round = list[Draw]
"""Draws that have the same rows in the same places: the stream's, or one that a command made."""


class OpenRow(NamedTuple):
    """A row of a draw that has no label, or a tie."""

    draw: Draw
    row: DrawnRow
    is_ahead: bool  # of the last row that has a vote, so it is not yet unknown
    is_past_gap: bool  # a label on it would not count yet


def rounds(config: Config, labels: LabelStore) -> dict[str, Round]:
    """By name. Those that someone asked for come first, and then the oldest."""
    found: dict[str, Round] = {}
    for draw in sorted(labels.draws.values(), key=lambda draw: bool(draw.stream)):
        if draw.audit and draw.criterion in config.criteria:
            found.setdefault(draw.stream or draw.id, []).append(draw)
    return found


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


def open_rows(config: Config, labels: LabelStore) -> Iterator[tuple[str, int, list[OpenRow]]]:
    """Each place that some criterion has open, after the name of its round."""
    rules = {name: VoteRule(criterion) for name, criterion in config.criteria.items()}
    every = rounds(config, labels)
    later = [draws for draws in every.values() if draws[0].stream]
    newest = later[-1][0].last if later else date.min
    for name, draws in every.items():
        later = later[1:] if draws[0].stream else later
        if newest - draws[0].last > timedelta(config.statistics.label_days):
            continue
        places: dict[int, list[OpenRow]] = {}
        for draw in draws:
            for place, row in _open(labels, draw, rules[draw.criterion]):
                places.setdefault(place, []).append(row)
        has_more = draws[0].stream and any(row.is_ahead for own in places.values() for row in own)
        is_over = has_more and any(replaces(new, draws) for new in reversed(later))
        for place in sorted(places):
            if rows := [row for row in places[place] if not (is_over and row.is_ahead)]:
                yield name, place, rows


def _open(labels: LabelStore, draw: Draw, rule: VoteRule) -> Iterator[tuple[int, OpenRow]]:
    votes = labels.blind_votes(draw.id)
    if votes.is_done(rule):
        return
    results = votes.results(rule)
    asked = [(place, row) for place, row in enumerate(draw.rows) if not row.same_as]
    last = next((place for place, row in reversed(asked) if row.item.id in results), -1)
    gap, is_past_gap = 0, False
    for place, row in asked:
        result = results.get(row.item.id)
        if not (result and result.label) and not labels.is_retired(draw.criterion, row.item):
            yield place, OpenRow(draw, row, place > last and not draw.is_declared, is_past_gap)
        gap = 0 if result else gap + 1
        is_past_gap |= gap == LONGEST_GAP and not (draw.stream or draw.is_declared)
