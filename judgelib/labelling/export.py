"""The stored labels as a sheet, which imports back unchanged. Drawn ones need their store."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from judgelib.choices import Choices
from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.labels.draws import draw_state
from judgelib.labels.files.writing import (
    AUDIT_COLUMN,
    ITEM_COLUMN,
    TRACE_COLUMN,
    VOTE_COLUMNS,
    ExportedItem,
    audit_cell,
    trace_cell,
    write_sheet,
)
from judgelib.labels.items import ItemView
from judgelib.labels.records import Vote
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import vote_by
from judgelib.store.bucket import Bucket

_HEADERS = (
    "id",
    "criterion",
    "annotator",
    "label",
    "split",
    "note",
    TRACE_COLUMN,
    ITEM_COLUMN,
    AUDIT_COLUMN,
    *VOTE_COLUMNS,
)


class _Labelled(NamedTuple):
    item: ExportedItem
    votes: list[Vote]
    is_tied: bool
    split: str = ""
    audit: str = ""


def export_labels(
    config: Config,
    path: str | Path,
    *,
    criterion: str | None = None,
    ties_only: bool = False,
    overwrite: bool = False,
) -> int:
    """Write a CSV row for each annotator's label of each item, and return how many."""
    label_store, rows = LabelStore(Bucket(config.store), config), []
    for name in [criterion] if criterion else config.criteria:
        view, choices = ItemView(config, name), Choices(config.criteria[name].labels)
        settings = config.criteria[name]
        found = chain(_plain(label_store, name, settings), _drawn(label_store, name, settings))
        for item, votes, is_tied, split, audit in found:
            if ties_only and not is_tied:
                continue
            trace, whole = trace_cell(view.text_to_read(item)), msgspec.json.encode(item).decode()
            rows += [
                (
                    *(item.id, name, vote.annotator, label, split, vote.note, trace, whole, audit),
                    *_vote_cells(label_store, vote, choices),
                )
                for vote in votes
                if (label := choices.match(vote.label))
            ]
    write_sheet(Path(path), _HEADERS, rows, overwrite=overwrite)
    return len(rows)


def _vote_cells(label_store: LabelStore, vote: Vote, choices: Choices) -> tuple[str, str, str]:
    ruling = "yes" if vote.is_ruling else ""
    if not vote.saw_others:
        return ruling, "", ""
    independent = label_store.votes(vote.criterion, vote.audit).independent(vote.id)
    first = vote_by(vote.annotator, independent)
    return ruling, "yes", (choices.match(first.label) if first else None) or ""


def _votes(label_store: LabelStore, name: str, id_: str, audit: str = "") -> list[Vote]:
    """Those that count or, if none does, those that stand."""
    return label_store.counted_votes(name, id_, audit) or label_store.votes(name, audit).on(id_)


def _plain(label_store: LabelStore, name: str, criterion: Criterion) -> Iterator[_Labelled]:
    for id_, state in sorted(label_store.item_states(name, criterion).items()):
        item, split = label_store.items[id_], state.split or ""
        # Labels that count in test were all given before their verdict was shown inline.
        is_seen = id_ in label_store.verdict_shown_at and split != "test"
        exported = ExportedItem(id_, item.fields, item.day, is_seen)
        yield _Labelled(exported, _votes(label_store, name, id_), not state.label, split)


def _drawn(label_store: LabelStore, name: str, criterion: Criterion) -> Iterator[_Labelled]:
    for draw in label_store.draws_for(name, "test"):
        state = draw_state(label_store, draw, criterion)
        for place in state.asked:
            item = draw.rows[place].item
            if votes := _votes(label_store, name, item.id, draw.id):
                exported = ExportedItem(item.id, item.fields, item.day)
                yield _Labelled(
                    exported, votes, not state.labels[place], "", audit_cell(draw, place)
                )
