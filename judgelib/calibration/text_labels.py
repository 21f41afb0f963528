"""A day's common texts, against the labels that people gave them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import fsum, hypot

import numpy as np

from judgelib.stats.common_classes import CommonClasses
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.draws import Floats
from judgelib.store.day_counts import DayCounts, Part, whole_day_first

TextLabels = Callable[[str], float | None]
"""For a text's key, the share of its labels that pass; None if it has none."""
TextVotes = Callable[[str], Sequence[str]]
"""For a text's key, its labels."""


def common_shares(counted: DayCounts, labels: TextLabels) -> dict[Part, CommonShares]:
    texts: defaultdict[Part, list[tuple[float, bool, float | None]]] = defaultdict(list)
    for key, _, label, shares in counted.common_texts:
        for dimension, segment, share in shares:
            texts[dimension, segment].append((share, label in counted.upper_side, labels(key)))
    return {part: _shares(own) for part, own in texts.items()}


def pooled_shares(days: Sequence[DayCounts], labels: TextLabels) -> dict[Part, CommonShares]:
    """Of several days as one, by their rows."""
    found = [common_shares(day, labels) for day in days]
    sizes = [{c[:2]: c.n_rows for c in day.counts} for day in days] if any(found) else []
    pooled = {}
    for part in sorted({part for own in found for part in own}, key=whole_day_first):
        rows = [own.get(part, 0) for own in sizes]
        columns = zip(*(own.get(part, CommonShares()) for own in found), strict=True)
        pooled[part] = CommonShares(
            *(fsum(n * x for n, x in zip(rows, c, strict=True)) / sum(rows) for c in columns)
        )
    return pooled


def common_classes(days: Sequence[DayCounts], votes: TextVotes) -> dict[Part, CommonClasses]:
    """Of several days as one, by their rows. Empty unless all have classes."""
    if not (classes := days[0].classes) or any(day.classes is None for day in days):
        return {}
    labels = classes.labels
    sizes = [{c[:2]: c.n_rows for c in day.counts} if day.common_texts else {} for day in days]
    rows: defaultdict[Part, Floats] = defaultdict(lambda: np.zeros((3, len(labels))))
    for day, size in zip(days, sizes, strict=True):
        found: defaultdict[Part, Floats] = defaultdict(lambda: np.zeros((3, len(labels))))
        for key, _, verdict, shares in day.common_texts:
            given, place = votes(key), labels.index(verdict)
            for dimension, segment, share in shares:
                judge, human, unlabelled = found[dimension, segment]
                if given:
                    judge[place] += share
                    human += [share * given.count(label) / len(given) for label in labels]
                else:
                    unlabelled[place] = hypot(unlabelled[place], share)
        for part, own in found.items():
            rows[part] += own * size.get(part, 0)
    traffic = Counter[Part]()
    for day in days if rows else ():
        traffic.update({c[:2]: c.n_rows for c in day.counts})
    return {
        part: CommonClasses(*map(tuple, (rows[part] / traffic[part]).tolist()))
        for part in sorted(rows.keys() & +traffic, key=whole_day_first)
    }


def _shares(texts: Sequence[tuple[float, bool, float | None]]) -> CommonShares:
    labelled = [(share, judge, human) for share, judge, human in texts if human is not None]
    return CommonShares(
        fsum(share for share, _, _ in labelled),
        fsum(share for share, judge, _ in labelled if judge),
        fsum(share * human for share, _, human in labelled),
        hypot(*(share for share, judge, human in texts if human is None and judge)),
        hypot(*(share for share, judge, human in texts if human is None and not judge)),
    )
