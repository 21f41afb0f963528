"""`labels import --random`: a file that is a simple random sample, as a held-out draw."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date

from msgspec.structs import replace

from judgelib.config import Config
from judgelib.labels.draws import new_row
from judgelib.labels.files.label_file import LabelRow, Problems
from judgelib.labels.finder import Entry, ItemFinder
from judgelib.labels.items import ItemView
from judgelib.labels.records import Draw, DrawnRow, Item, LabelChange
from judgelib.labels.splits import OPEN_SPLITS
from judgelib.labels.store import LabelStore
from judgelib.store.formats import digest

_MOST_TUNED_ON = 0.05  # of a file's rows may be in train or dev by chance
_Source = tuple[str, date | None]  # a row's id and day


class Declaration:
    """Turns a file's rows into draws, which it adds to `change`. A row is in one draw at most."""

    def __init__(
        self, config: Config, label_store: LabelStore, change: LabelChange, problems: Problems
    ) -> None:
        self._config, self._labels = config, label_store
        self._change, self._problems = change, problems
        self.warnings: list[str] = []

    def entries(self, rows: Sequence[LabelRow], finder: ItemFinder) -> list[Entry]:
        found = self._find(rows, finder)
        for row, item in found:
            if item.day is None:
                self._problems.add(
                    row.number,
                    f"{row.id[:80]!r} has no date, which --random needs: it is not in the logs "
                    f"with this text. Give one in a column {self._config.logs.time!r}, year first.",
                )
        self._problems.check()
        # An undated item of the test split is then known to be this row, and is not counted twice.
        stored = {item.id: (self._labels.items.get(item.id), item.day) for _, item in found}
        self._change.items += [
            Item(old.id, old.fields, day) for old, day in stored.values() if old and not old.day
        ]
        names = dict.fromkeys(answer.criterion for row in rows for answer in row.answers)
        return [
            entry
            for name in names
            for entry in self._declare(name, [pair for pair in found if name in pair[0].criteria])
        ]

    def _find(self, rows: Sequence[LabelRow], finder: ItemFinder) -> list[tuple[LabelRow, Item]]:
        """A day at a time, since the same id on two days is two rows."""
        declared = (draw for draw in self._labels.draws.values() if draw.is_declared)
        known = [Item(r.source[0], r.item.fields, r.item.day) for d in declared for r in d.rows]
        known += self._labels.items.values()
        by_day = defaultdict(list)
        for row in rows:
            by_day[row.day].append(row)
        found: list[tuple[LabelRow, Item]] = []
        for day, own in by_day.items():
            stored = {item.id: item for item in known if day is None or item.day in (None, day)}
            found += zip(own, finder.find(own, stored), strict=True)
        return found

    def _declare(self, name: str, found: list[tuple[LabelRow, Item]]) -> list[Entry]:
        found = self._without_tuned_on(name, found)
        items = {(item.id, item.day): item for _, item in found}
        draws = {draw.id: draw for draw in self._labels.draws_for(name) if draw.is_declared}
        rows = {id_: list(draw.rows) for id_, draw in draws.items()}
        places = self._places(name, items, rows)
        for source, (id_, place) in places.items():
            old = rows[id_][place]
            rows[id_][place] = replace(old, item=replace(old.item, day=source[1]))
        if new := sorted(items.keys() - places.keys(), key=digest):
            # A file that holds most of an earlier sample is that sample, with rows appended.
            shared = Counter(id_ for id_, _ in places.values())
            same = (id_ for id_, n in shared.most_common() if 2 * n > len(rows[id_]))
            id_ = next(same, f"r_{digest([name, list(draws), new])[:10]}")
            own = rows.setdefault(id_, [])
            taken = {row.item.id for row in own}
            for source in new:
                places[source] = id_, len(own)
                own.append(new_row(items[source], 1.0, taken.__contains__))
                taken.add(own[-1].item.id)
        for id_, own in rows.items():
            days = [row.item.day for row in own if row.item.day]
            draw = Draw(id_, name, "test", min(days), max(days), "", len(own), own, {}, True)
            if draw != draws.get(id_):
                self._change.draws.append(draw)
        return [
            Entry(row, name, rows[id_][place].item, id_)
            for row, item in found
            for id_, place in [places[item.id, item.day]]
        ]

    def _places(
        self, name: str, items: dict[_Source, Item], rows: dict[str, list[DrawnRow]]
    ) -> dict[_Source, tuple[str, int]]:
        """The draw and place of each item that was declared before, perhaps with another date."""
        view, places = ItemView(self._config, name), {}
        absent = defaultdict(list)
        for id_, own in rows.items():
            for place, row in enumerate(own):
                if row.source in items:
                    places[row.source] = id_, place
                else:
                    absent[row.source[0]].append((row.item, id_, place))
        for source, item in items.items():
            for other in [] if source in places else absent[item.id]:
                if view.text_to_read(other[0]) == view.text_to_read(item):
                    places[source] = other[1:]
                    absent[item.id].remove(other)
                    break
        return places

    def _without_tuned_on(
        self, name: str, found: list[tuple[LabelRow, Item]]
    ) -> list[tuple[LabelRow, Item]]:
        placed, tuned_on = self._labels.assignments(name), set()
        for row, item in found:
            is_stored = item.id in placed and self._labels.items[item.id].day in (None, item.day)
            if is_stored and placed[item.id].split in OPEN_SPLITS:
                tuned_on.add((item.id, item.day))
            elif row.split in OPEN_SPLITS:
                self._problems.add(
                    row.number,
                    f"a random sample is held out whole, so this row cannot be in {row.split}. "
                    "Remove the split column, or leave out --random.",
                )
        total = len({(item.id, item.day) for _, item in found})
        if len(tuned_on) <= _MOST_TUNED_ON * total:
            return found
        self.warnings.append(
            f"{len(tuned_on):,} of the {total:,} rows are in train or dev for {name}. They are "
            "left out of the random sample, since the judge was tuned on them."
        )
        return [(row, item) for row, item in found if (item.id, item.day) not in tuned_on]
