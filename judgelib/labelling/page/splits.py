"""Which split a trace from the labelling page goes to, and so whether its verdicts may be shown."""

from judgelib.config import Config
from judgelib.labels.held_out import HeldOut
from judgelib.labels.items import ItemView
from judgelib.labels.records import SPLITS, Item, LabelChange, Vote
from judgelib.labels.splits import OPEN_SPLITS, NewItem, falls_to_test
from judgelib.labels.store import LabelStore


class PageSplits:
    """Use it only while the label store is open."""

    def __init__(self, config: Config, labels: LabelStore, views: dict[str, ItemView]) -> None:
        self._config, self._labels, self._views = config, labels, views
        self._held_out = {name: HeldOut(labels, name, view) for name, view in views.items()}
        for held_out in self._held_out.values():
            held_out.covers(Item("", {}), ())  # renders the drawn rows now, and not during a save

    def is_blind(self, item: Item) -> bool:
        """Whether any criterion holds it out, or is due to."""
        for name, view in self._views.items():
            keys, key_splits = view.known_keys(item), self._labels.key_splits(name)
            if self._held_out[name].covers(item, keys):
                return True
            assignment = self._labels.assignments(name).get(item.id)
            splits = [key_splits[key] for key in keys if key in key_splits]
            splits += [assignment.split] if assignment else []
            if "test" in (splits or self._allowed_splits(item)):
                return True
        return False

    def change_for(self, vote: Vote, item: Item) -> LabelChange:
        """A vote with its item and, if that is new, its split. A held-out draw's needs neither."""
        name, criterion = vote.criterion, self._config.criteria[vote.criterion]
        change = LabelChange(votes=[vote])
        if vote.audit:
            return change
        if self._labels.items.get(item.id) != item:
            change.items = [item]
        if item.id not in self._labels.assignments(name):
            keys = self._views[name].keys(item)
            given = "test" if self._held_out[name].covers(item, keys) else None
            new = NewItem(item.id, keys, given, self._allowed_splits(item))
            change.placements = self._labels.assign_splits(name, criterion, [new], change)
        return change

    def _allowed_splits(self, item: Item) -> tuple[str, ...]:
        """Where a new item may go. With verdicts on show, a hash holds some back for test."""
        if not self._config.inline.enabled:
            return SPLITS
        keys = next(iter(self._views.values())).known_keys(item)
        return ("test",) if falls_to_test(item.id, keys) else OPEN_SPLITS
