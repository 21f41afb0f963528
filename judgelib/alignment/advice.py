"""Advice on labels for one criterion, on traffic like that which was last published."""

from contextlib import suppress
from dataclasses import replace
from math import ceil, sqrt
from typing import Any

from judgelib.calibration.calibrator import Calibrator
from judgelib.config import Config
from judgelib.labels.newest_days import newest_published
from judgelib.labels.splits import SHARES
from judgelib.stats.advice import MOST_LABELS, USUAL_ACCURACY, Advice, Outlook, advise
from judgelib.stats.counts import Observed, tail_of
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole
from judgelib.store.bucket import Bucket
from judgelib.store.class_rows import read_overall_classes
from judgelib.store.formats import DamagedFile
from judgelib.store.metrics import latest_overall, metrics_path, read_overall

USUAL_ROWS, USUAL_RATE = 10_000, 0.8  # until a day is published
_AUTO_WIDENING = 1.05


def advice_for(
    config: Config,
    name: str,
    version: str,
    calibrator: Calibrator | None,
    *,
    rows: float = 0,
    sampled: float = 0,
) -> Advice:
    """For a day of so many `rows`, of which so many are `sampled`; by default the newest one."""
    store, statistics = Bucket(config.store), config.statistics
    criterion, latest = config.criteria[name], latest_overall(store, name)
    shares = _raw_shares(store, latest)
    if shares and not criterion.passing:
        upper = sum(shares.get(label, 0) for label in criterion.upper_side)
        applicable = sum(shares.get(label, 0) for label in criterion.applicable)
        latest["raw_rate"] = min(upper / applicable, 1) if applicable else None
        latest["n_effective"] *= applicable
    options = IntervalOptions(tail_of(statistics.confidence), statistics.seed, statistics.method)
    evidence = Evidence()
    if calibrator:
        evidence = calibrator.evidence(latest.get("date") or calibrator.last_day)
    sampled = sampled or latest.get("n_sampled") or USUAL_ROWS
    rows = rows or latest.get("n_rows") or USUAL_ROWS
    # What a sampled row is worth, after clusters and weights, and how often it gets no verdict.
    worth, unjudged = 1.0, 0.0
    if latest.get("n_judged"):
        worth = latest["n_effective"] / latest["n_sampled"]
        unjudged = latest["n_unjudged"] / latest["n_judged"]
    is_auto = config.sample == "auto"  # its sample grows with the labels, up to the whole day
    judged = worth * (rows if is_auto else sampled)
    raw_rate = _raw_rate(latest, version, evidence, options)
    outlook = Outlook(
        Observed(raw_rate * judged, judged, unjudged * judged),
        source_rows=max(worth * sampled, _newest_rows(store, name)),
        widening=_AUTO_WIDENING if is_auto and sampled < rows else 1.0,
    )
    advice = advise(
        evidence,
        outlook,
        target_width=statistics.target_width,
        test_share=SHARES["test"],
        options=options,
    )
    if criterion.not_applicable:  # some of a draw goes to such rows
        useful = sum(sqrt(shares.get(label, 0)) for label in criterion.applicable)
        factor = sum(map(sqrt, shares.values())) / useful if useful else 1
        more, reachable = (
            size and min(5 * ceil(size * factor / 5), MOST_LABELS)
            for size in (advice.more_drawn_labels, advice.reachable_drawn_labels)
        )
        advice = replace(advice, more_drawn_labels=more, reachable_drawn_labels=reachable)
    if criterion.passing:
        return advice
    return replace(
        advice, more_pass_labels=None, more_fail_labels=None, share_of=criterion.upper_side
    )


def _raw_shares(store: Bucket, latest: dict[str, Any]) -> dict[str, float]:
    """Of each label, on that day. Empty for two labels."""
    with suppress(DamagedFile):
        rows = read_overall_classes(store, latest) if latest else []
        return {row["label"]: row["raw"] or 0 for row in rows if row["measure"] == "share"}
    return {}


def _raw_rate(
    latest: dict[str, Any], version: str, evidence: Evidence, options: IntervalOptions
) -> float:
    """Another judge's raw rate is not this one's, but its true rate is."""
    raw_rate, rate = latest.get("raw_rate"), latest.get("estimate")
    is_measured = evidence.has_drawn or evidence.by_class.has_both_classes
    if raw_rate is not None and (latest["judge_version"] == version or not is_measured):
        return float(raw_rate)
    if evidence.has_drawn:
        return evidence.source.passed / evidence.source.judged
    tpr = tnr = USUAL_ACCURACY
    if is_measured:
        tpr, tnr = (fit := fit_whole(evidence, options)).tpr, fit.tnr
    rate = USUAL_RATE if rate is None else rate
    return float(min(rate * tpr + (1 - rate) * (1 - tnr), 1))


def _newest_rows(store: Bucket, name: str) -> float:
    """What the judged rows that a draw would choose from are worth."""
    rows = 0.0
    for day in newest_published(store, name):
        with suppress(DamagedFile, FileNotFoundError):
            rows += read_overall(store, metrics_path(day, name))["n_effective"] or 0
    return rows
