"""What `redact` makes of items and labels, on their way into the label store and out of it."""

from typing import Any

from msgspec.structs import replace

from judgelib.config import Config
from judgelib.labels.fields import field_of, segment_of
from judgelib.labels.records import Draw, DrawnRow, Item, LabelChange, Link, Sighting
from judgelib.labels.times import read_days
from judgelib.logs.index import redactor_of
from judgelib.logs.item_types import TYPES
from judgelib.logs.items import stamped, with_derived
from judgelib.redaction.redactor import Found
from judgelib.store.item_ids import split_id


class Redaction:
    """A config's rules, applied so that an item still meets its row in the logs."""

    def __init__(self, config: Config) -> None:
        self._logs = logs = config.logs
        self._redactor = redactor_of(config.logs, config.redact)
        self._named = [logs.id, *logs.segment_columns, *filter(None, [logs.cluster])]
        self._ours = {*stamped({}, logs), TYPES}

    def id(self, id_: str) -> str:
        return self._redactor.name(id_, self._logs.id)

    def item_id(self, id_: str) -> str:
        """Its suffixes are ours, and must stay legible for it to be traced to its row."""
        stem, *suffixes = split_id(id_)
        return self.id(stem) + "".join(suffixes)

    def text(self, text: str) -> str:
        return str(self._redactor.value(text, Found()))

    def fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Ids, segments and clusters keep a digest, which a judge is never shown."""
        if (redacted := self._columns(fields)) == fields:
            return fields
        # A sheet may lack a derived column that cannot be worked out from placeholders.
        before, after = (with_derived(own, self._logs.derive) for own in (fields, redacted))
        lost = {n: v for n, v in before.items() if n not in fields and v != after.get(n)}
        fields, redacted = fields | lost, redacted | self._columns(lost)
        for column in self._named:
            value = field_of(fields, column)
            if value != field_of(redacted, column) and not isinstance(value, dict | list):
                # A nested one gets a column of its own, which is looked for first.
                name = value if isinstance(value, str) else segment_of(Item("", fields), column)
                redacted[column] = self._redactor.name(name or "", column)
        time = field_of(fields, self._logs.time)
        if time != field_of(redacted, self._logs.time) and read_days([time], self._logs)[0]:
            redacted[self._logs.time] = time  # a user's pattern took a date for something else
        return redacted

    def item(self, item: Item) -> Item:
        return replace(item, id=self.item_id(item.id), fields=self.fields(item.fields))

    def change(self, change: LabelChange) -> LabelChange:
        if not self._redactor.rules:
            return change
        return replace(
            change,
            items=list(map(self.item, change.items)),
            viewings=[replace(v, id=self.item_id(v.id)) for v in change.viewings],
            votes=[replace(v, id=self.item_id(v.id), note=self.text(v.note)) for v in change.votes],
            placements=[
                replace(placed, id=self.item_id(placed.id)) for placed in change.placements
            ],
            shown_inline=list(map(self.item_id, change.shown_inline)),
            seen={viewer: self._sightings(rows) for viewer, rows in change.seen.items()},
            withheld=self._sightings(change.withheld),
            draws=list(map(self._draw, change.draws)),
            audit_samples=[
                replace(old, items=list(map(self.item, old.items))) for old in change.audit_samples
            ],
        )

    def _columns(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value if name in self._ours else self._redactor.value(value, Found(), name)
            for name, value in fields.items()
        }

    def _sightings(self, rows: list[Sighting]) -> list[Sighting]:
        return [row._replace(id=self.item_id(row.id)) for row in rows]

    def _draw(self, draw: Draw) -> Draw:
        return replace(draw, rows=list(map(self._row, draw.rows)))

    def _row(self, row: DrawnRow) -> DrawnRow:
        link = row.same_as and Link(row.same_as.audit, self.item_id(row.same_as.id))
        return replace(
            row, item=self.item(row.item), same_as=link, logged_id=self.id(row.logged_id)
        )
