"""`labels retire`: taking older held-out labels out of the calibration, and keeping them."""

from dataclasses import dataclass
from datetime import date

from judgelib.config import Config
from judgelib.dates import as_day
from judgelib.errors import InputError
from judgelib.labels.draws import draw_state
from judgelib.labels.items import item_day
from judgelib.labels.records import Item, LabelChange, Retirement
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket


@dataclass(frozen=True)
class Retired:
    """One criterion's held-out labels, on each side of the cut-off."""

    before: date
    retired: int
    remaining: int


def retire_labels(
    config: Config, before: date | str, *, criterion: str | None = None
) -> dict[str, Retired]:
    """Stop counting the held-out labels of rows before a day. An earlier day brings them back."""
    before, label_store = as_day(before), LabelStore(Bucket(config.store), config)
    change, found, dated = LabelChange(), {}, {}
    for name in [criterion] if criterion else config.criteria:
        days = []
        for item in held_out_items(config, label_store, name):
            day = item_day(config, item)
            days.append(day or label_store.labelled_on(name, item.id))
            if day != item.day:  # stored, so that the cut-off can be applied without the config
                dated[item.id] = Item(item.id, item.fields, day)
        if not days:
            continue
        if max(days) < before:
            raise InputError(
                f"That would retire all {len(days):,} held-out labels of {name!r}: the newest is "
                f"of {max(days)}. First label newer rows, from `judgelib labels sample CONFIG`."
            )
        retired = sum(day < before for day in days)
        found[name] = Retired(before, retired, len(days) - retired)
        if label_store.retired_before(name) != before:
            change.retirements.append(Retirement(name, before))
    if not found:
        raise InputError("There are no held-out labels to retire.")
    change.items = list(dated.values())
    label_store.record(change)
    return found


def held_out_items(config: Config, label_store: LabelStore, name: str) -> list[Item]:
    """Those of test and of draws whose own labels count, or would if they were not retired."""
    criterion = config.criterion(name)
    tests = label_store.labelled_items(name, criterion, "test", with_retired=True)
    items = [labelled.item for labelled in tests]
    for draw in label_store.draws_for(name, "test"):
        labels, reached, asked = draw_state(label_store, draw, criterion)
        items += [draw.rows[place].item for place in asked if labels[place] and place < reached]
    return items
