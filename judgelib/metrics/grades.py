"""A scale's grades, rescaled to lie from 0 to 1, so that their mean can be treated as a rate.

Such a grade varies no more than a pass or fail with the same mean. So a test of rates holds for a
sum of them, and errs towards silence.
"""

import numpy as np

from judgelib.stats.class_measures import Measure
from judgelib.store.day_counts import Counts


def as_rate(counts: Counts, mean: Measure) -> Counts:
    """With the sum of the rescaled grades in place of the passes."""
    verdicts, unjudged = counts.classes.observed if counts.classes else ((0.0,) * len(mean[0]), 0)
    (least, most), (total, judged) = mean.ends, np.dot(mean, verdicts).tolist()
    passed = min(max((total - least * judged) / (most - least), 0), judged)
    return counts._replace(passed=passed, judged=judged, unjudged=unjudged)
