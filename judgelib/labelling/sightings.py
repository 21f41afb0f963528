"""What any page must do before it shows a verdict: keep some back, and note who saw the rest."""

from collections.abc import Iterable, Sequence

from judgelib.config import Config
from judgelib.labelling.waiting import open_rows
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item, LabelChange, Sighting
from judgelib.labels.redacting import Redaction
from judgelib.labels.shared import SharedLabels


class Sightings:
    """Keeps the drawn labels blind. It opens the label store itself, so do not hold that open.

    A row is an `Item` with the id and day of the logs, and its fields if they can be had.
    `criterion` is the one whose verdicts are shown; None stands for all.
    """

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared, self._redaction = config, shared, Redaction(config)
        self._views = {name: ItemView(config, name) for name in config.criteria}

    def withheld(self, rows: Sequence[Item], criterion: str | None = None) -> list[bool]:
        """For each row, whether to leave it out. To list it among failures is to show its verdict."""
        sightings = self._sightings(rows, criterion)
        with self._shared.open() as labels:
            places = open_rows(self._config, labels)
            marks = {m for *_, own in places for _, r, *_ in own for m in (r.source, r.text)}
        return [not marks.isdisjoint([row[:2], *row.texts]) for row in sightings]

    def record(self, annotator: str, rows: Iterable[Item], criterion: str | None = None) -> None:
        """Call it before the verdicts are sent. A blank name stands for everyone."""
        sightings = dict.fromkeys(self._sightings(rows, criterion))
        with self._shared.open() as labels:
            if new := [row for row in sightings if labels.seen.is_new(annotator, row)]:
                labels.record(LabelChange(seen={annotator: new}))

    def _sightings(self, rows: Iterable[Item], criterion: str | None) -> list[Sighting]:
        views = [self._views[criterion]] if criterion else self._views.values()
        found = []
        for row in rows:
            keys = {view.text_key(row) for view in views if row.fields} - {""}
            found.append(Sighting(self._redaction.item_id(row.id), row.day, tuple(sorted(keys))))
        return found
