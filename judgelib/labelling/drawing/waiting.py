"""The drawn rows that wait for a held-out label, in the order in which to ask for them."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from judgelib.config import Config
from judgelib.labels.draws import LONGEST_GAP, rows_reached
from judgelib.labels.records import Draw, DrawnRow
from judgelib.labels.rounds import Round, replaces
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule


class OpenRow(NamedTuple):
    """A row of a draw that has no label, or a tie."""

    draw: Draw
    row: DrawnRow
    is_ahead: bool  # of the rows that count, so it is not yet unknown
    is_past_gap: bool  # a label on it would not count yet


def rounds(config: Config, labels: LabelStore) -> dict[str, Round]:
    """By name. Those that someone asked for come first, and then the oldest."""
    found: dict[str, Round] = {}
    for draw in sorted(labels.draws.values(), key=lambda draw: bool(draw.stream)):
        if draw.audit and draw.criterion in config.criteria:
            found.setdefault(draw.stream or draw.id, []).append(draw)
    return found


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
    reached, beyond = rows_reached(labels, draw, results), 0
    for place, row in enumerate(draw.rows):
        if row.same_as:
            continue
        beyond += place >= reached
        result = results.get(row.item.id)
        if not (result and result.label) and not labels.is_retired(draw.criterion, row.item):
            is_past_gap = beyond > LONGEST_GAP and not draw.stream
            yield place, OpenRow(draw, row, place >= reached, is_past_gap)
