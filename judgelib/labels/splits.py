"""Train, dev and test: stratified by label, with relatives together, and never revised."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from judgelib.labels.records import SPLITS
from judgelib.store.formats import digest

SHARES = {"train": 0.15, "dev": 0.425, "test": 0.425}
DRAWN_SHARES = {"train": 0.25, "dev": 0.75, "test": 0.0}  # of a draw for dev
OPEN_SPLITS = ("train", "dev")  # those whose verdicts people may see
TEXT, CLUSTER = "t", "c"  # the first letter of a key


class NewItem(NamedTuple):
    """An item that has no split yet."""

    id: str
    keys: tuple[str, ...]
    given: str | None = None  # the split that its file asks for
    allowed: tuple[str, ...] = SPLITS
    label: str | None = None


def group_keys(text: str | None, cluster: str | None) -> tuple[str, ...]:
    """Items that share a key are relatives. Case and spacing do not make a text another text."""
    keys = [TEXT + digest(" ".join(text.casefold().split()))] if text else []
    return (*keys, CLUSTER + digest(cluster)) if cluster else tuple(keys)


def assign(
    new_items: Sequence[NewItem],
    key_splits: Mapping[str, str],
    placed: Iterable[tuple[str | None, str | None]],
    shares: Mapping[str, float] = SHARES,
) -> dict[str, str]:
    """Each new item's split, given the split and label of each item that is already placed.

    A family joins its relatives or else, largest first and then in hash order, the split that is
    furthest short of its share of that family's labels.
    """
    counts = Counter(placed)
    chosen: dict[str, str] = {}

    def put(new: NewItem, split: str) -> None:
        chosen[new.id] = split
        counts[split, new.label] += 1

    given_keys: dict[str, str] = {}
    for new in new_items:
        if new.given:
            put(new, new.given)
            given_keys |= dict.fromkeys(new.keys, new.given)
    families = _families([new for new in new_items if not new.given])
    for family in sorted(families, key=lambda f: (-len(f), digest(min(n.id for n in f)))):
        theirs = {key_splits.get(key) or given_keys.get(key) for n in family for key in n.keys}
        # A family that links two splits takes the less exposed, so that it displaces nothing.
        shared = next((split for split in reversed(SPLITS) if split in theirs), None)
        split = shared or _furthest_short(family, counts, shares)
        for new in family:
            put(new, split)
    return chosen


def falls_to_test(id_: str, keys: Sequence[str]) -> bool:
    """Whether to hold an item for test, where that must be known before it has a label."""
    return int(digest(keys[-1] if keys else id_), 16) / 16**16 < SHARES["test"]


def _furthest_short(
    family: Sequence[NewItem],
    counts: Counter[tuple[str | None, str | None]],
    shares: Mapping[str, float],
) -> str:
    labels = Counter(new.label for new in family)

    def need(split: str) -> float:
        return sum(
            n * (shares[split] * (n + sum(counts[s, label] for s in SPLITS)) - counts[split, label])
            for label, n in labels.items()
        )

    allowed = [split for split in SPLITS if all(split in n.allowed for n in family)]
    return max(allowed, key=lambda split: round(need(split), 6))


def _families(new_items: Sequence[NewItem]) -> list[list[NewItem]]:
    """The connected components of "shares a key with"."""
    holders: dict[str, list[NewItem]] = {}
    for new in new_items:
        for key in new.keys:
            holders.setdefault(key, []).append(new)
    families, met = [], set()
    for first in new_items:
        if first.id in met:
            continue
        met.add(first.id)
        family = [first]
        for member in family:  # grows as it is walked
            for key in member.keys:
                relatives = [n for n in holders.pop(key, []) if n.id not in met]
                met.update(n.id for n in relatives)
                family += relatives
        families.append(family)
    return families
