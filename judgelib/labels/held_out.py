"""The rows of held-out draws and their relatives, which must stay out of train and dev."""

from collections.abc import Hashable, Sequence

from judgelib.labels.items import ItemView
from judgelib.labels.records import Item
from judgelib.labels.store import LabelStore


class HeldOut:
    """What one criterion's draws hold out, by today's template. It keeps up with the store."""

    def __init__(self, label_store: LabelStore, name: str, view: ItemView) -> None:
        self._labels, self._name, self._view = label_store, name, view
        self._rows_read: dict[str, int] = {}  # by draw
        self._marks: set[Hashable] = set()

    def covers(self, item: Item, keys: Sequence[str]) -> bool:
        """Whether an item, which has these keys, is a held-out row or a relative of one."""
        for draw in self._labels.draws_for(self._name, "test"):
            for row in draw.rows[self._rows_read.get(draw.id, 0) :]:
                self._marks.update([row.source, *self._view.known_keys(row.item)])
            self._rows_read[draw.id] = len(draw.rows)
        return not self._marks.isdisjoint([(item.id, item.day), *keys])
