"""The splits of an import's new items. Those that a file gives must move and part nothing."""

from collections import Counter
from collections.abc import Sequence

from judgelib.config import Config
from judgelib.labels.files.label_file import Problems
from judgelib.labels.finder import Entry
from judgelib.labels.held_out import HeldOut
from judgelib.labels.items import ItemView, regroup
from judgelib.labels.records import SPLITS, LabelChange
from judgelib.labels.splits import OPEN_SPLITS, TEXT, NewItem
from judgelib.labels.store import LabelStore


def place(
    config: Config,
    label_store: LabelStore,
    entries: Sequence[Entry],
    change: LabelChange,
    problems: Problems,
) -> dict[str, dict[str, int]]:
    """Add the placements to the change, and return what each criterion's splits gain."""
    splits = {}
    for name in dict.fromkeys(entry.criterion for entry in entries):
        change.placements += regroup(config, label_store, name, change.items)
        own = [entry for entry in entries if entry.criterion == name]
        new_items = _new_items(label_store, name, ItemView(config, name), own, problems)
        assignments = label_store.assign_splits(name, config.criteria[name], new_items, change)
        change.placements += assignments
        gained = Counter(assignment.split for assignment in assignments)
        splits[name] = {split: gained[split] for split in SPLITS}
    return splits


def _new_items(
    label_store: LabelStore, name: str, view: ItemView, entries: Sequence[Entry], problems: Problems
) -> list[NewItem]:
    placed, held_out = label_store.assignments(name), HeldOut(label_store, name, view)
    new_items: dict[str, NewItem] = {}
    numbers, held = {}, set()
    for row, _, item, _ in entries:
        known = new_items.get(item.id)
        split = placed[item.id].split if item.id in placed else known and known.given
        if split and row.split and row.split != split:
            problems.add(
                row.number,
                f"{item.id[:80]!r} is already in {split}, and an item never moves. "
                "Clear its split.",
            )
        elif item.id not in placed and not split:
            keys = known.keys if known else view.keys(item)
            new_items[item.id], numbers[item.id] = NewItem(item.id, keys, row.split), row.number
            if held_out.covers(item, keys):
                held.add(item.id)
    key_splits = dict(label_store.key_splits(name))
    # Held-out items come first, so that their other relatives in the file are checked too.
    for new in sorted(new_items.values(), key=lambda new: new.id not in held):
        if new.id in held:
            if new.given in OPEN_SPLITS:
                problems.add(
                    numbers[new.id],
                    f"{new.id[:80]!r} is a row of a held-out draw, or has the same text or cluster "
                    f"as one, so it cannot be in {new.given}. Clear its split, or remove the row.",
                )
            new_items[new.id] = new._replace(given="test")
            key_splits |= {key: "test" for key in new.keys if key not in key_splits}
            continue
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
