"""How often a night alerts, when nothing has happened and when something has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.statistics.score import Row, score
from benchmarks.statistics.simulate import Judge
from judgelib.alerts.drops import BASELINE, RateDrops, drops_against
from judgelib.metrics.changes import overall_change
from judgelib.stats.change import Change
from judgelib.stats.counts import Confusion
from judgelib.stats.draws import Floats
from judgelib.stats.drop import WEEK
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole
from judgelib.stats.segments import estimate_segments
from judgelib.store.day_counts import WHOLE_DAY, Counts

JUDGE, RATE = Judge(0.9, 0.9), 0.85
SIZES = 2000, 100_000, 1_000_000


class Traffic(NamedTuple):
    """Days at a true rate of 85%, in equal segments. Changes are in the true rate."""

    rows: int = 100_000
    days: int = 7  # of history
    segments: int = 1  # one is no breakdown
    wobble: float = 0.0  # the standard deviation of a day, which all segments share
    own_wobble: float = 0.0  # the same, for each segment apart
    weekend: float = 0.0  # how much lower two days in seven are
    unjudged: float = 0.0
    outage: float = 0.0  # the fall on one day of the last week
    fall: float = 0.0  # tonight's
    segment_fall: float = 0.0  # tonight's, in the first segment

    def night(self, rng: np.random.Generator) -> RateDrops:
        """As if every row had a corrected change that is surely under zero."""
        ages = np.arange(self.days + 1)
        is_weekend = (ages + rng.integers(WEEK)) % WEEK < 2
        daily = RATE + self.wobble * rng.normal(size=len(ages)) - self.weekend * is_weekend
        daily[0] -= self.fall
        daily[1 + rng.integers(min(self.days, WEEK))] -= self.outage
        rates = daily[:, None] + self.own_wobble * rng.normal(size=(len(ages), self.segments))
        rates[0, 0] -= self.segment_fall
        shares = np.full(rates.shape, 1 / self.segments)
        raw = rates * JUDGE.tpr + (1 - rates) * (1 - JUDGE.tnr)
        today, week, earlier = draw_days(rng, self.rows, shares, raw, self.unjudged)
        return drops_against(earlier, week, today, figures(today, Change(-1, -1, -1)), 1)


class Shift(NamedTuple):
    """Two segments with TPRs of 0.95 and 0.85. The second grows from 20% of the traffic."""

    rows: int = 100_000
    days: int = 7
    labels: int = 300
    share: float = 0.3  # the second segment's, tonight
    rate: float = RATE  # its true rate
    is_weekly: bool = False  # it has that share on two days in seven

    def night(self, rng: np.random.Generator) -> tuple[RateDrops, Change, float]:
        """Also the published change against the week, and the true one."""
        ages = np.arange(self.days + 1)
        has_grown = (ages + rng.integers(2)) % WEEK < 2 if self.is_weekly else ages == 0
        second = np.where(has_grown, self.share, 0.2)
        judges, rates = (Judge(0.95, 0.9), Judge(0.85, 0.9)), (RATE, self.rate)
        raw = np.array([judge.raw_rate(rate) for judge, rate in zip(judges, rates, strict=True)])
        today, week, earlier = draw_days(rng, self.rows, np.array([1 - second, second]).T, raw)
        tests = [
            judge.test_set(rng, round(share * self.labels / 2))
            for judge, share in zip(judges, (0.8, 0.2), strict=True)
        ]
        counts = [c._asdict() | test._asdict() for c, test in zip(today[1:], tests, strict=True)]
        segments = estimate_segments(pl.DataFrame(counts)).to_dicts()
        whole = fit_whole(Evidence(Confusion.total(*tests)), IntervalOptions())
        change = overall_change(week, today, segments, whole.change, whole.youden)
        truth = (second[0] - second[1 : WEEK + 1].mean()) * (self.rate - RATE)
        return drops_against(earlier, week, today, figures(today, change), 1), change, truth


def draw_days(
    rng: np.random.Generator, rows: int, shares: Floats, raw: Floats, unjudged: float = 0
) -> tuple[list[Counts], list[Counts], dict[int, list[Counts]]]:
    """Tonight, its week, and each earlier day, from shares and raw rates by [age, segment]."""
    sizes = rng.multinomial(rows, shares)
    judged = rng.binomial(sizes, 1 - unjudged)
    days = np.stack([sizes, judged, rng.binomial(judged, raw), sizes - judged], axis=-1)

    def counts(day: Floats) -> list[Counts]:
        keys = [WHOLE_DAY, *(("product", str(n)) for n in range(len(day)) if len(day) > 1)]
        cells = zip(keys, [day.sum(0).tolist(), *day.tolist()], strict=False)
        return [Counts(*key, n, j, k, u, k, j, u) for key, (n, j, k, u) in cells if n]

    earlier = {age: counts(day) for age, day in enumerate(days)}
    return earlier.pop(0), counts(days[1 : WEEK + 1].sum(0)), earlier


def figures(today: list[Counts], change: Change) -> pl.DataFrame:
    """The columns of a metrics file that the test reads, with one change for every row."""
    shared = {BASELINE: change.estimate, f"{BASELINE}_high": change.ci_high, "confidence": 0.95}
    columns = {name: [value] * len(today) for name, value in (shared | JUDGE._asdict()).items()}
    return pl.DataFrame(columns | {"segment": [c.segment for c in today]})


def alerts(drops: RateDrops) -> bool:
    return drops.has_mix_lowered_rate or not drops.rows.is_empty()


def share_alerting(traffic: Traffic, nights: int) -> float:
    rng = np.random.default_rng([traffic.rows, traffic.days, traffic.segments])
    return sum(alerts(traffic.night(rng)) for _ in range(nights)) / nights


def score_shift(shift: Shift, nights: int) -> tuple[float, float]:
    """The share of nights that alert, and the coverage of the change."""
    rng = np.random.default_rng([shift.rows, shift.days, shift.labels])
    found = [shift.night(rng) for _ in range(nights)]
    held = score((change.ci_low, change.ci_high, truth) for _, change, truth in found)
    return sum(alerts(drops) for drops, _, _ in found) / nights, held.coverage


QUIET = {
    "wobble of 0.5 points": Traffic(wobble=0.005),
    "wobble of 1 point": Traffic(wobble=0.01),
    "each segment wobbles by 1 point": Traffic(own_wobble=0.01),
    "weekends 1 point lower": Traffic(weekend=0.01),
}
FALLS = {
    "3-point drop, wobble of 0.5": Traffic(wobble=0.005, fall=0.03),
    "3-point drop, wobble of 1": Traffic(wobble=0.01, fall=0.03),
    "3-point drop, weekends 1 lower": Traffic(weekend=0.01, fall=0.03),
    "3-point drop, wobble of 0.5, after an outage": Traffic(wobble=0.005, outage=0.2, fall=0.03),
    "2-point drop, 2% unjudged": Traffic(unjudged=0.02, fall=0.02),
    "20 points in one segment": Traffic(2000, segments=5, wobble=0.005, segment_fall=0.2),
}
SHIFTS = {
    "quiet: mix shifts": Shift(),
    "quiet: mix shifts, 100 labels": Shift(labels=100),
    "quiet: mix shifts, 1,000 labels": Shift(1_000_000, labels=1000),
    "quiet: a segment at 50% doubles each weekend": Shift(share=0.4, rate=0.5, is_weekly=True),
    "a segment at 50% doubles": Shift(share=0.4, rate=0.5),
}


def run(nights: int = 1000) -> Iterator[Row]:
    """Each night has a history of its own. Coverage is that of the published weekly change."""
    quiet = [
        (f"quiet: {name}", traffic._replace(rows=rows, days=days, segments=segments), nights)
        for name, traffic in QUIET.items()
        for rows in SIZES
        for days, segments in ((7, 1), (7, 5), (28, 5))
        if segments > 1 or not traffic.own_wobble
    ]
    falls = [
        (name, traffic._replace(days=days), nights // 4)
        for name, traffic in FALLS.items()
        for days in (7, 28)
    ]
    second_day = (
        "6-point drop, wobble of 0.5",
        Traffic(days=1, wobble=0.005, fall=0.06),
        nights // 4,
    )
    for name, traffic, count in (*quiet, *falls, second_day):
        yield _row(name, traffic, traffic.segments, count, share_alerting(traffic, count), "")
    for name, shift in SHIFTS.items():
        yield _row(name, shift, 2, nights // 4, *score_shift(shift, nights // 4))


def _row(
    name: str, of: Traffic | Shift, segments: int, nights: int, share: float, coverage: float | str
) -> Row:
    size: Row = {"rows": f"{of.rows:,}", "days before": of.days, "segments": segments}
    return {"setting": name} | size | {"nights": nights, "alert": share, "coverage": coverage}
