"""Texts that many rows share. One verdict decides them all, so error rates do not describe them."""

from typing import NamedTuple

from judgelib.stats.counts import Observed
from judgelib.stats.fit import Fit
from judgelib.stats.rate import Estimate, clip

_LEAST_YOUDEN, _NEARLY_NONE = 0.05, 0.01


class CommonShares(NamedTuple):
    """The shares of some judged traffic that common texts take."""

    labelled: float = 0.0
    judge_passed: float = 0.0  # of the traffic, in labelled texts
    human_passed: float = 0.0
    # For texts with no label, the root of the sum of their squared shares: one text's whole share,
    # and less than the sum for several, since they are seldom all misjudged.
    unlabelled_passed: float = 0.0
    unlabelled_failed: float = 0.0

    def rest(self, observed: Observed) -> Observed:
        """The verdicts on all but the labelled texts."""
        judged = max(observed.judged * (1 - self.labelled), 0)
        passed = observed.passed - observed.judged * self.judge_passed
        return Observed(min(max(passed, 0), judged), judged)

    def as_usual(self, observed: Observed, fit: Fit) -> Observed:
        """Had the judge erred on the labelled texts only as often as on other rows."""
        if not (self.labelled and observed.judged):
            return observed
        usual = self.human_passed * fit.tpr + (self.labelled - self.human_passed) * (1 - fit.tnr)
        rate = clip(observed.passed / observed.judged - self.judge_passed + usual)
        return observed._replace(passed=rate * observed.judged)

    def rate(self, observed: Observed, fit: Fit, *, is_source: bool) -> Estimate:
        """A labelled text counts by its label. One without widens the interval by its share."""
        if not (any(self) and observed.judged):
            return fit.rate(observed, is_source=is_source)
        rest, share = self.rest(observed), max(1 - self.labelled, 0)
        found = fit.rate(rest, is_source=is_source)
        if found.ci_low is None or found.ci_high is None or found.unclipped is None:
            if share > 1 / 2:
                return found
            # The rest may be anything, and the labelled texts still say most of it.
            found = Estimate(
                0.5, 0, 1, "weak_judge" if share > _NEARLY_NONE else "ok", found.method, 0.5
            )
        point, low, high = (
            self.human_passed + share * (value or 0)
            for value in (found.estimate, found.ci_low, found.ci_high)
        )
        youden = max(fit.youden, _LEAST_YOUDEN)
        low = max(low - self.unlabelled_passed / youden, self.human_passed)
        high = min(high + self.unlabelled_failed / youden, self.human_passed + share)
        return Estimate.bounded(point, (low, high), observed, found.status, found.method)
