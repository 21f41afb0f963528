"""Importing human labels: all of a file or none of it, and twice is the same as once."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from judgelib.config import Config
from judgelib.labels.files.label_file import UNNAMED, LabelRow, Layout, Problems, read_label_file
from judgelib.labels.items import ItemFinder, index_columns, regroup
from judgelib.labels.records import SPLITS, Item, LabelChange, Vote
from judgelib.labels.splits import TEXT, NewItem
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import annotator_key
from judgelib.store.bucket import Bucket


@dataclass(frozen=True)
class Imported:
    """What an import changed in the label store."""

    added: int  # labels
    replaced: int
    unchanged: int
    blank_rows: int
    splits: dict[str, dict[str, int]]  # by criterion, the items that each split gained
    audit_days: list[str]  # the days of the audit samples that gained labels
    warnings: list[str]


def import_labels(
    config: Config,
    path: str | Path,
    *,
    criterion: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    annotator_columns: Sequence[str] = (),
    annotator: str | None = None,
) -> Imported:
    """Store a file's labels, with their items, and give each new item a split.

    The options say what the file's headers do not. Raises InputError, with row numbers and with
    nothing stored, if any row is wrong.
    """
    path = Path(path)
    if criterion:
        config.criterion(criterion)
    label_store, problems = LabelStore(Bucket(config.store)), Problems(path)
    finder = ItemFinder(config, label_store, problems)
    layout = Layout(criterion, id_column, label_column, annotator_columns, annotator)
    file = read_label_file(path, config, layout, [*finder.text_columns, *index_columns(config)])

    plain = [row for row in file.rows if not row.audit]
    labelled = list(zip(plain, finder.find(plain), strict=True))
    drawn = (row for row in file.rows if row.audit)
    audited = [(row, item) for row in drawn if (item := _audit_item(label_store, row, problems))]
    problems.check()
    votes = _votes(label_store, labelled + audited, problems)
    changed = []
    for new in votes:
        old = label_store.votes(new.criterion, new.audit).by(new.annotator, new.id)
        if old is None or (new.label, new.note) != (old.label, old.note):
            changed.append((new, old))
    items = {item.id: item for _, item in labelled}
    seen = {item.id for row, item in labelled if row.exported and row.exported.verdict_seen}
    change = LabelChange(
        items=[item for item in items.values() if label_store.items.get(item.id) != item],
        votes=[new for new, _ in changed],
        sightings=sorted(seen - label_store.verdict_shown_at.keys()),
    )
    splits = {}
    for name in dict.fromkeys(vote.criterion for vote in votes if not vote.audit):
        change.placements += regroup(config, label_store, name, change.items)
        new_items = _new_items(label_store, name, labelled, finder, problems)
        assignments = label_store.assign_splits(name, config.criteria[name], new_items, change)
        change.placements += assignments
        gained = Counter(assignment.split for assignment in assignments)
        splits[name] = {split: gained[split] for split in SPLITS}
    problems.check()
    label_store.record(change)

    warnings = file.warnings + finder.warnings
    if n := sum(1 for new, old in changed if old and new.annotator == UNNAMED):
        warnings.append(
            f"{n:,} labels with no annotator replaced earlier ones. If they are a second opinion, "
            "import each person's file again with --annotator NAME."
        )
    replaced = sum(old is not None for _, old in changed)
    return Imported(
        added=len(changed) - replaced,
        replaced=replaced,
        unchanged=len(votes) - len(changed),
        blank_rows=file.blank_rows,
        splits=splits,
        audit_days=sorted({str(label_store.draws[v.audit].last) for v in change.votes if v.audit}),
        warnings=warnings,
    )


def _audit_item(label_store: LabelStore, row: LabelRow, problems: Problems) -> Item | None:
    """The drawn item that a row of an audit sheet stands for, by its cell `sample/place`."""
    sample_id, _, place = row.audit.partition("/")
    sample = label_store.draws.get(sample_id)
    if not sample or not re.fullmatch(r"[1-9][0-9]{0,8}", place) or int(place) > len(sample.rows):
        problems.add(row.number, f"{row.audit[:40]!r} is in no audit sample of this store.")
        return None
    item = sample.rows[int(place) - 1].item
    # A spreadsheet may retype an id that looks like a number, so only others can be compared.
    if row.id != item.id and not re.fullmatch(r"-?[\d.,]+([eE][+-]?\d+)?", item.id):
        problems.add(row.number, f"{row.audit} was drawn for {item.id!r}, not {row.id[:80]!r}.")
    if any(answer.criterion != sample.criterion for answer in row.answers):
        problems.add(row.number, f"this audit sample is for {sample.criterion} alone.")
    return item


def _votes(
    label_store: LabelStore, rows: Sequence[tuple[LabelRow, Item]], problems: Problems
) -> list[Vote]:
    votes: dict[tuple[str, ...], tuple[int, Vote]] = {}
    for row, item in rows:
        audit = row.audit.partition("/")[0]
        for name, annotator, label in row.answers:
            stored = label_store.votes(name, audit).by(annotator, item.id)
            note = stored.note if stored and row.note is None else row.note or ""
            vote = Vote(name, item.id, annotator, label, note, audit)
            key = name, audit, item.id, annotator_key(annotator)
            first_row, first = votes.setdefault(key, (row.number, vote))
            if first.label != label:
                problems.add(
                    row.number,
                    f"{item.id[:80]!r} is {label} here and {first.label} in row {first_row}. "
                    "Remove one or, if two people gave them, name each in an annotator column.",
                )
    return [vote for _, vote in votes.values()]


def _new_items(
    label_store: LabelStore,
    name: str,
    labelled: Sequence[tuple[LabelRow, Item]],
    finder: ItemFinder,
    problems: Problems,
) -> list[NewItem]:
    """The items that have no split yet. Splits that the file gives must move and part nothing."""
    placed = label_store.assignments(name)
    new_items: dict[str, NewItem] = {}
    numbers = {}
    for row, item in labelled:
        if all(answer.criterion != name for answer in row.answers):
            continue
        known = new_items.get(item.id)
        split = placed[item.id].split if item.id in placed else known and known.given
        if split and row.split and row.split != split:
            problems.add(
                row.number,
                f"{item.id[:80]!r} is already in {split}, and an item never moves. "
                "Clear its split.",
            )
        elif item.id not in placed and not split:
            keys = known.keys if known else finder.views[name].keys(item)
            new_items[item.id], numbers[item.id] = NewItem(item.id, keys, row.split), row.number
    key_splits = dict(label_store.key_splits(name))
    for new in new_items.values():
        for key in new.keys:
            if new.given and (other := key_splits.setdefault(key, new.given)) != new.given:
                shared = "text" if key[0] == TEXT else "cluster"
                problems.add(
                    numbers[new.id],
                    f"{new.id[:80]!r} has the same {shared} as an item in {other}, so it "
                    f"cannot be in {new.given}. Give both one split, or clear this one.",
                )
                break
    return list(new_items.values())
