"""The Rogan-Gladen estimate of a true pass rate, with its interval."""

from dataclasses import dataclass
from math import sqrt

from scipy.special import ndtri

from judgelib.errors import InputError, suggest
from judgelib.stats.counts import MINIMUM, Confusion, Observed, accuracy, tail_of
from judgelib.stats.draws import DRAWS, Axis, Floats, JudgeDraws, draw_judge, draw_rate, percentiles

METHODS = ("bootstrap", "lang-reiczigel")
# With a smaller share of draws inside [0, 1], the traffic contradicts the calibration.
MISMATCH_SHARE = 0.005


@dataclass(frozen=True)
class Estimate:
    """A true pass rate. Where a figure is None, `status` says why."""

    estimate: float | None
    ci_low: float | None
    ci_high: float | None
    status: str
    method: str
    unclipped: float | None

    @classmethod
    def missing(cls, status: str, method: str) -> Estimate:
        """No estimate. An uninformative judge still leaves the interval [0, 1]."""
        if status == "uninformative":
            return cls(None, 0.0, 1.0, status, method, None)
        return cls(None, None, None, status, method, None)

    @classmethod
    def bounded(
        cls, point: float, limits: tuple[float, float], observed: Observed, status: str, method: str
    ) -> Estimate:
        """Stretch the limits to hold the point, then allow for a share f of unjudged rows.

        Those might all fail or all pass, which gives [(1 - f) low, (1 - f) high + f].
        """
        estimate, f = clip(point), observed.unjudged_share
        low = (1 - f) * min(clip(limits[0]), estimate)
        high = (1 - f) * max(clip(limits[1]), estimate) + f
        return cls(tidy(estimate), tidy(low), tidy(high), status, method, tidy(point))


def estimate_rate(
    *,
    passed: float,
    judged: float,
    tp: float,
    fn: float,
    tn: float,
    fp: float,
    unjudged: float = 0,
    confidence: float = 0.95,
    seed: int = 0,
    method: str = "bootstrap",
) -> Estimate:
    """Correct the judge's pass rate p = passed / judged for its errors on a test set.

    The estimate is (p + TNR - 1) / (TPR + TNR - 1), clipped to [0, 1] (Rogan and Gladen, 1978).
    `bootstrap` draws all three proportions from their mid-p Beta distributions; `lang-reiczigel`
    is a closed form. The draws decide the status under both.

    Raises InputError for impossible counts, or a test set that lacks a class.
    """
    observed, test = Observed(passed, judged, unjudged), Confusion(tp, fn, tn, fp)
    observed.check()
    tpr, tnr = accuracy(test)
    tail = tail_of(confidence)
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggest(method, METHODS)}")
    return corrected(observed, draw_judge(test, seed), (tpr, tnr), test, tail, seed, method)


def corrected(
    observed: Observed,
    judge: JudgeDraws,
    point: tuple[float, float],
    test: Confusion | None,
    tail: float,
    seed: int,
    method: str,
) -> Estimate:
    """From draws of the judge, and its TPR and TNR as `point`. Lang-Reiczigel needs the `test`."""
    if observed.judged == 0:
        return Estimate.missing("no_data", method)
    rates, at_chance = sorted_ratios(draw_rate(observed, Axis.RATE, seed) - judge.fpr, judge)
    limits = ratio_limits(rates, at_chance, tail)
    if limits is None or sum(point) <= 1:
        return Estimate.missing("uninformative", method)
    inside = rates[rates.searchsorted(0) : rates.searchsorted(1, side="right")]
    if len(inside) < MISMATCH_SHARE * DRAWS:
        return Estimate.missing("mismatch", method)

    if test and method == "lang-reiczigel":
        limits = lang_reiczigel(observed, test, tail)
        if clip(limits[0]) == clip(limits[1]):
            return Estimate.missing("mismatch", method)
    else:
        # Near 0 or 1 the clipped percentiles collapse; those of the possible draws do not.
        low, high = percentiles(inside, tail)
        limits = min(limits[0], low), max(limits[1], high)
    estimate = rogan_gladen(observed.passed / observed.judged, *point)
    return Estimate.bounded(estimate, limits, observed, judge_status(*point), method)


def rogan_gladen(raw: float, tpr: float, tnr: float) -> float:
    """(p + TNR - 1) / (TPR + TNR - 1), unclipped."""
    return (raw + tnr - 1) / (tpr + tnr - 1)


def lang_reiczigel(observed: Observed, test: Confusion, tail: float) -> tuple[float, float]:
    """The unclipped adjusted Wald limits of Lang and Reiczigel (2014).

    p gains z²/2 passes and as many fails, TPR and TNR one of each, and the centre θ moves by
    2z² (θ var TPR - (1 - θ) var TNR).
    """
    z = float(ndtri(1 - tail))
    raw, raw_variance = smoothed(observed.passed, observed.judged - observed.passed, z * z / 2)
    tpr, tpr_variance = smoothed(test.tp, test.fn)
    tnr, tnr_variance = smoothed(test.tn, test.fp)
    if tpr + tnr <= 1:
        return 0.0, 1.0
    rate = rogan_gladen(raw, tpr, tnr)
    centre = rate + 2 * z * z * (rate * tpr_variance - (1 - rate) * tnr_variance)
    variance = raw_variance + rate**2 * tpr_variance + (1 - rate) ** 2 * tnr_variance
    reach = z * sqrt(variance) / (tpr + tnr - 1)
    return centre - reach, centre + reach


def smoothed(hits: float, misses: float, added: float = 1) -> tuple[float, float]:
    """A proportion and its variance, after adding as many hits as misses to keep it off 0 and 1."""
    total = hits + misses + 2 * added
    share = (hits + added) / total
    return share, share * (1 - share) / total


def sorted_ratios(numerator: Floats, judge: JudgeDraws) -> tuple[Floats, int]:
    """numerator / (TPR + TNR - 1) where the judge beats chance, and how often it does not."""
    youden = judge.tpr - judge.fpr
    usable = youden > 0
    if not usable.all():
        numerator, youden = numerator[usable], youden[usable]
    ratios = numerator / youden
    ratios.sort()
    return ratios, DRAWS - len(ratios)


def ratio_limits(ratios: Floats, at_chance: int, tail: float) -> tuple[float, float] | None:
    """Percentiles in which draws at chance count against both limits; None if they fill a tail."""
    cut = int(tail * DRAWS) - at_chance
    return (float(ratios[cut]), float(ratios[-1 - cut])) if cut >= 0 else None


def judge_status(tpr: float, tnr: float) -> str:
    """`ok` when both rates are above the minimum, else `weak_judge`."""
    return "ok" if min(tpr, tnr) > MINIMUM else "weak_judge"


def clip(value: float, least: float = 0.0) -> float:
    """The nearest value from `least` to 1."""
    return min(max(value, least), 1.0)


def tidy(value: float) -> float:
    """Drop the last digits, which hold only rounding error, and the sign of a zero."""
    return round(float(value), 12) + 0.0
