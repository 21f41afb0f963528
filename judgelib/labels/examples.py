"""Few-shot examples. They are pinned, so that new labels never change tonight's judge."""

from collections.abc import Container
from itertools import zip_longest
from typing import Any

import msgspec

from judgelib.config.criterion import Criterion, FewShot
from judgelib.errors import InputError
from judgelib.labels.records import Item, LabelChange
from judgelib.labels.splits import TEXT
from judgelib.labels.store import LabelledItem, LabelStore
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import forgotten_ids
from judgelib.store.formats import digest, read_record, unique_name, write_record
from judgelib.store.layout import pins_folder


class Pin(msgspec.Struct):
    """One stored choice of few-shot examples, each with its label."""

    examples: list[tuple[Item, str]]
    number: int = 0  # orders the pins, whatever the clocks of their writers said

    def without(self, ids: Container[str]) -> Pin:
        return Pin([pair for pair in self.examples if pair[0].id not in ids], self.number)


def pinned_examples(
    store: Bucket, name: str, criterion: Criterion
) -> list[tuple[dict[str, Any], str]]:
    """The fields and the label of each example; none when `few_shot` is off."""
    if criterion.few_shot is None:
        return []
    pin = current_pin(store, name, criterion)
    if pin is None:
        raise InputError(
            f"criteria.{name}.few_shot is on, but no examples are pinned for these settings. "
            "Run `judgelib labels examples CONFIG`, or `judgelib align CONFIG`."
        )
    return [(item.fields, label) for item, label in pin.examples]


def pin_examples(
    label_store: LabelStore, name: str, criterion: Criterion, *, refresh: bool = False
) -> list[tuple[Item, str]]:
    """The pinned examples, chosen from the train split if there are none, or with `refresh`."""
    if criterion.few_shot is None:
        return []
    pin = redacted_pin(label_store, name, criterion)
    if pin and not refresh:
        return pin.examples
    examples = _choose(label_store, name, criterion, criterion.few_shot)
    if not examples:
        raise InputError(
            f"criteria.{name}.few_shot is on, but no train item has an agreement of at least "
            f"{criterion.few_shot.min_agreement}. Import more labels, or remove few_shot."
        )
    if pin is None or examples != pin.examples:
        number = pin.number + 1 if pin else 0
        path = f"{_folder(name, criterion)}/{number:06}-{unique_name()}.json"
        write_record(label_store.store, path, Pin(examples, number))
    return examples


def current_pin(store: Bucket, name: str, criterion: Criterion) -> Pin | None:
    """Without forgotten rows, which a `forget` that was killed may have left in it."""
    files = store.files(_folder(name, criterion), ".json") if criterion.few_shot else []
    pin = read_record(store, files[-1].path, Pin) if files else None
    return pin and pin.without(forgotten_ids(store))


def redacted_pin(label_store: LabelStore, name: str, criterion: Criterion) -> Pin | None:
    """The current one, as its items read in the label store. It may be older than `redact`."""
    if pin := current_pin(label_store.store, name, criterion):
        items = label_store.redacted(LabelChange([item for item, _ in pin.examples])).items
        pin.examples = [(item, old[1]) for item, old in zip(items, pin.examples, strict=True)]
    return pin


def _folder(name: str, criterion: Criterion) -> str:
    rule = criterion.few_shot or FewShot()
    settings = [rule.max_examples, float(rule.min_agreement), sorted(criterion.labels)]
    return pins_folder(name, digest(settings))


def _choose(
    label_store: LabelStore, name: str, criterion: Criterion, rule: FewShot
) -> list[tuple[Item, str]]:
    """One of each label in turn, the best agreed first, until a label would fall behind."""
    assignments = label_store.assignments(name)
    by_label: dict[str, list[LabelledItem]] = {label: [] for label in criterion.labels}
    texts = set()
    train = label_store.labelled_items(name, criterion, "train")
    train.sort(key=lambda labelled: (-labelled.agreement, digest(labelled.item.id)))
    for labelled in train:
        text = next((key for key in assignments[labelled.item.id].keys if key[0] == TEXT), None)
        if labelled.agreement >= rule.min_agreement and text and text not in texts:
            texts.add(text)
            by_label[labelled.label].append(labelled)
    # High and low labels alternate, so that a short list of a long scale shows both.
    upper = criterion.upper_side
    lower = [label for label in criterion.applicable if label not in upper]
    sides = (filter(None, map(by_label.get, s)) for s in (upper, lower, criterion.not_applicable))
    queues = [queue for pair in zip_longest(*sides) for queue in pair if queue]
    rounds = min(map(len, queues)) + 1 if len(queues) > 1 else 1
    chosen = [queue[turn] for turn in range(rounds) for queue in queues if turn < len(queue)]
    return [(labelled.item, labelled.label) for labelled in chosen[: rule.max_examples]]
