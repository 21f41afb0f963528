"""Importing human labels: all of a file or none of it, and twice is the same as once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from judgelib.choices import spelling
from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.labelling.declaring import Declaration
from judgelib.labelling.imported_votes import count_overruled, count_ties, read_votes, to_store
from judgelib.labelling.placing import place
from judgelib.labelling.progress import AuditProgress, progress_of, progress_warnings
from judgelib.labels.files.label_file import UNNAMED, LabelRow, Layout, Problems, read_label_file
from judgelib.labels.finder import Entry, ItemFinder
from judgelib.labels.items import index_columns, text_columns
from judgelib.labels.records import SPLITS, Draw, LabelChange
from judgelib.labels.redacting import Redaction
from judgelib.labels.splits import OPEN_SPLITS
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import ForgottenIds, forgotten_ids

_MOSTLY_DRAWN = 0.8  # of a file. Fewer of its rows may be in a draw by chance


@dataclass(frozen=True)
class Imported:
    """What an import changed in the label store."""

    added: int  # labels
    replaced: int
    unchanged: int
    blank_rows: int
    splits: dict[str, dict[str, int]]  # by criterion, the items that each split gained
    audit_days: list[str]  # the days of the held-out drawn rows that gained labels
    draws: list[AuditProgress]  # those that the file's rows belong to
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
    random: bool = False,
    split: str | None = None,
) -> Imported:
    """Store a file's labels, with their items, and give each new item a split.

    `random` declares the file a simple random sample of its days' traffic, and `split` places all
    of it. The other options say what its headers do not. Raises InputError, with row numbers and
    with nothing stored, if any row is wrong.
    """
    path = Path(path)
    if criterion:
        config.criterion(criterion)
    if split is not None and split not in SPLITS:
        raise InputError(f"{split!r} is no split. Use train, dev or test.")
    if random and split:
        raise InputError("A random sample is held out whole. Give --random or --split, not both.")
    label_store, problems = LabelStore(Bucket(config.store), config), Problems(path)
    layout = Layout(criterion, id_column, label_column, annotator_columns, annotator, random)
    file = read_label_file(path, config, layout, [*text_columns(config), *index_columns(config)])
    _apply_options(file.rows, problems, random=random, split=split)
    given, forgotten = len(file.rows), forgotten_ids(label_store.store)
    file.rows = _without(file.rows, forgotten)
    _redact(file.rows, Redaction(config), label_store)
    file.rows = _without(file.rows, forgotten)  # it may be known by either spelling alone
    if n := given - len(file.rows):
        file.warnings.append(f"{n:,} rows were erased with `forget`, and are passed over.")

    change, warnings = LabelChange(), file.warnings
    plain = [row for row in file.rows if not row.audit]
    finder = ItemFinder(config, plain, problems)
    if random:
        declaration = Declaration(config, label_store, change, problems)
        entries = declaration.entries(plain, finder)
        warnings += declaration.warnings
    else:
        entries = _plain_entries(label_store, plain, finder, change)
    drawn = _drawn_entries(label_store, [row for row in file.rows if row.audit], problems, warnings)
    entries += [entry for entry, _ in drawn]
    problems.check()
    votes = read_votes(label_store, entries, problems)
    changed = [vote for vote in votes if vote.is_change]
    change.votes = to_store(changed)
    splits = place(config, label_store, [e for e in entries if not e.audit], change, problems)
    problems.check()
    label_store.record(change)

    warnings += finder.warnings
    if n := sum(1 for vote in changed if vote.old and vote.new.annotator == UNNAMED):
        warnings.append(
            f"{n:,} labels with no annotator replaced earlier ones. If they are a second opinion, "
            "import each person's file again with --annotator NAME."
        )
    if n := count_ties(config, label_store, change.votes):
        warnings.append(
            f"{n:,} of these items are tied, and have no label until another vote or a ruling "
            "settles them. `judgelib labels export --ties` lists them."
        )
    if n := count_overruled(label_store, [vote.new for vote in changed]):
        warnings.append(
            f"{n:,} labels do not count, since they came after the judge's verdict was shown. "
            "Those held-out items keep their earlier labels."
        )
    touched = {draw.id for _, draw in drawn} | {entry.audit for entry in entries}
    draws = [
        progress_of(label_store, draw, config.criteria[draw.criterion])
        for draw in label_store.draws.values()
        if draw.id in touched
    ]
    gained = {(vote.audit, vote.id) for vote in change.votes if vote.audit}
    replaced = sum(vote.old is not None for vote in changed)
    return Imported(
        added=len(changed) - replaced,
        replaced=replaced,
        unchanged=len(votes) - len(changed),
        blank_rows=file.blank_rows,
        splits=splits,
        audit_days=sorted({str(e.item.day) for e in entries if (e.audit, e.item.id) in gained}),
        draws=draws,
        warnings=warnings + [warning for draw in draws for warning in progress_warnings(draw)],
    )


def _apply_options(
    rows: Sequence[LabelRow], problems: Problems, *, random: bool, split: str | None
) -> None:
    for row in rows:
        if random and row.audit:
            problems.add(row.number, "judgelib drew this row, and has its weight. Drop --random.")
        if split and row.split not in (None, split):
            problems.add(
                row.number, f"its split is {row.split}, not {split}. Clear it, or drop --split."
            )
        row.split = split or row.split
    problems.check()


def _without(rows: list[LabelRow], ids: ForgottenIds) -> list[LabelRow]:
    return [r for r in rows if r.id not in ids and spelling(r.id) not in ids] if ids else rows


def _redact(rows: Sequence[LabelRow], redaction: Redaction, label_store: LabelStore) -> None:
    """At once, since rows are compared with what is stored."""
    for row in rows:
        # An id of the logs may end as if it had a suffix, and is redacted whole.
        item_id = redaction.item_id(row.id)
        is_item = row.audit or row.exported or item_id in label_store.items
        row.id = item_id if is_item else redaction.id(row.id)
        row.fields = redaction.fields(row.fields)
        row.note = row.note and redaction.text(row.note)
        if row.exported:
            row.exported = replace(row.exported, fields=redaction.fields(row.exported.fields))


def _plain_entries(
    label_store: LabelStore, rows: Sequence[LabelRow], finder: ItemFinder, change: LabelChange
) -> list[Entry]:
    """Their new items and sightings are added to the change."""
    found = list(zip(rows, finder.find(rows, label_store.items), strict=True))
    entries = [Entry(row, name, item) for row, item in found for name in row.criteria]
    entries = _back_in_their_draws(label_store, entries)
    items = {entry.item.id: entry.item for entry in entries if not entry.audit}
    seen = {item.id for row, item in found if row.exported and row.exported.verdict_seen}
    change.items = [item for item in items.values() if label_store.items.get(item.id) != item]
    change.shown_inline = sorted(seen - label_store.verdict_shown_at.keys())
    return entries


def _back_in_their_draws(label_store: LabelStore, entries: list[Entry]) -> list[Entry]:
    """For a drawn sheet that has lost its column. As test labels, its rows would be biased."""
    asked = {
        (draw.criterion, *row.source): (row.item, draw.audit)
        for draw in label_store.draws.values()
        for row in draw.rows
        if draw.audit and not row.same_as
    }
    found = [
        None if row.exported or row.split in OPEN_SPLITS else asked.get((name, item.id, item.day))
        for row, name, item, _ in entries
    ]
    if sum(map(bool, found)) < _MOSTLY_DRAWN * len(entries):
        return entries
    return [Entry(*e[:2], *drawn) if drawn else e for e, drawn in zip(entries, found, strict=True)]


def _drawn_entries(
    label_store: LabelStore, rows: Sequence[LabelRow], problems: Problems, warnings: list[str]
) -> list[tuple[Entry, Draw]]:
    foreign = [r.exported and r.audit.partition("/")[0] not in label_store.draws for r in rows]
    if n := sum(map(bool, foreign)):
        warnings.append(
            f"{n:,} labels were drawn in another store, and are passed over: without their draw, "
            "they would bias the figures. To move a draw, copy that store's labels/ folder."
        )
    own = (row for row, is_foreign in zip(rows, foreign, strict=True) if not is_foreign)
    return [found for row in own if (found := _drawn_entry(label_store, row, problems))]


def _drawn_entry(
    label_store: LabelStore, row: LabelRow, problems: Problems
) -> tuple[Entry, Draw] | None:
    """What a row of a drawn sheet stands for, by its cell `draw/place`."""
    draw_id, _, place = row.audit.partition("/")
    draw = label_store.draws.get(draw_id)
    if not draw or not re.fullmatch(r"[1-9][0-9]{0,8}", place) or int(place) > len(draw.rows):
        problems.add(row.number, f"{row.audit[:40]!r} is in no draw of this store.")
        return None
    drawn = draw.rows[int(place) - 1]
    item = drawn.item
    # A spreadsheet may retype an id that looks like a number, so only others can be compared.
    if row.id != item.id and not re.fullmatch(r"-?[\d.,]+([eE][+-]?\d+)?", item.id):
        problems.add(row.number, f"{row.audit} was drawn for {item.id!r}, not {row.id[:80]!r}.")
    elif drawn.same_as:
        problems.add(row.number, f"{row.audit} was on no sheet. Restore that cell.")
    if row.criteria != [draw.criterion]:
        problems.add(row.number, f"this draw is for {draw.criterion} alone.")
        return None
    if row.split and (row.split == "test") != (draw.purpose == "test"):
        problems.add(row.number, f"it was drawn for {draw.purpose}, so cannot be in {row.split}.")
    return Entry(row, draw.criterion, item, draw.audit), draw
