"""An item as a criterion sees it: its text, its relatives and its day."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge, content_key
from judgelib.judge.readable import readable
from judgelib.labels.examples import pin_examples
from judgelib.labels.fields import segment_of
from judgelib.labels.records import Item, LabelChange, SplitAssignment
from judgelib.labels.splits import group_keys
from judgelib.labels.store import LabelStore
from judgelib.labels.times import read_days, time_cell
from judgelib.logs.index import NO_SEGMENT
from judgelib.redaction.redactor import Found, redactor_for

KEY_DIGITS = 16  # sightings are many, and 64 bits tell their texts apart


class ItemView:
    """An item as one criterion sees it."""

    def __init__(self, config: Config, name: str, judge: Judge | None = None) -> None:
        """By default with the config's judge."""
        self.judge = judge or Judge.from_config(config, name)
        self._cluster = config.logs.cluster
        self.columns = self.judge.template.names

    def text(self, item: Item) -> str | None:
        return self.judge.render_item(item.fields)

    def text_key(self, item: Item) -> str:
        """What its twins share. Blank if the template does not fit it."""
        with suppress(InputError):
            return text_key(text) if (text := self.text(item)) else ""
        return ""

    def redacted(self, text: str) -> str:
        """A pattern may match a value only as it is written out, such as with its key."""
        return str(redactor_for(self.judge.redact).value(text, Found()))

    def text_to_read(self, item: Item) -> str:
        """For exports and reports, which must work even if the template no longer fits."""
        try:
            return self.text(item) or ""
        except InputError:
            return self.redacted(readable(item.fields))

    def keys(self, item: Item) -> tuple[str, ...]:
        cluster = segment_of(item, self._cluster) if self._cluster else None
        return group_keys(self.text(item), None if cluster == NO_SEGMENT else cluster)

    def known_keys(self, item: Item) -> tuple[str, ...]:
        """None for an item that lacks a column of this template, such as another criterion's."""
        with suppress(InputError):
            return self.keys(item)
        return ()


def text_key(text: str | None) -> str:
    return content_key(text or "").hex()[:KEY_DIGITS]


def item_day(config: Config, item: Item) -> date | None:
    """Its stored day, else the one in its `logs.time` column."""
    return item.day or read_days([time_cell(item.fields, config.logs)], config.logs)[0]


def text_columns(config: Config) -> set[str]:
    """Those that any judge reads."""
    return {column for name in config.criteria for column in ItemView(config, name).columns}


def index_columns(config: Config) -> list[str]:
    return [*config.logs.segment_columns, *filter(None, [config.logs.cluster])]


def regroup(
    config: Config, label_store: LabelStore, name: str, updated: Sequence[Item] = ()
) -> list[SplitAssignment]:
    """New keys for placed items, since a new template or cluster column may make new relatives."""
    view, items = ItemView(config, name), label_store.items | {item.id: item for item in updated}
    assignments = []
    for id_, assignment in label_store.assignments(name).items():
        with suppress(InputError):  # an import may be about to bring the column that it lacks
            if (keys := view.keys(items[id_])) != assignment.keys:
                assignments.append(SplitAssignment(name, id_, assignment.split, keys))
    return assignments


def regroup_redacted(config: Config, label_store: LabelStore, name: str) -> None:
    """An item that was placed before `redact` has keys that no new relative of it would share."""
    if config.redact:
        label_store.record(LabelChange(placements=regroup(config, label_store, name)))


def prepare(config: Config, label_store: LabelStore, name: str) -> None:
    """Before judging a split: bring relatives up to date, and pin examples if none are."""
    label_store.record(LabelChange(placements=regroup(config, label_store, name)))
    pin_examples(label_store, name, config.criterion(name))
