"""Which rows to draw for a comparison: mostly those of its two sides, yet any row may be drawn."""

import numpy as np
from numpy.typing import NDArray

from judgelib.stats.allocation import DrawnRows, Traffic, draw_rows, pass_share

SIDE_SHARE = 0.45  # of the draw, for each


def draw_for_sides(
    traffic: Traffic,
    sides: NDArray[np.intp],
    size: int,
    random: np.random.Generator,
    *,
    by_passing: bool = True,
) -> DrawnRows:
    """`sides` is 0 for A's rows, 1 for B's and 2 for the rest. Each is a draw of its own."""
    sizes, total = _sizes(np.bincount(sides, minlength=3), size), traffic.weights.sum()
    rows, weights = [np.zeros(0, np.intp)], [np.zeros(0)]
    for side in np.flatnonzero(sizes):
        places = np.flatnonzero(sides == side)
        own = traffic.take(places)._replace(segments=())
        share = pass_share(float(np.average(own.passed, weights=own.weights)))
        drawn = draw_rows(own, sizes[side], share if by_passing else None, random)
        rows.append(places[drawn.rows])
        weights.append(drawn.weights * own.weights.sum() / total * sizes.sum() / sizes[side])
    order = random.permutation(sum(map(len, rows)))
    return DrawnRows(np.concatenate(rows)[order], np.concatenate(weights)[order])


def _sizes(available: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """What one of the three has no rows for goes to the others."""
    shares = SIDE_SHARE, SIDE_SHARE, 1 - 2 * SIDE_SHARE
    turns = [np.arange(min(n, size)) / share for n, share in zip(available, shares, strict=True)]
    owners = np.repeat(np.arange(3), list(map(len, turns)))
    return np.bincount(owners[np.argsort(np.concatenate(turns), stable=True)[:size]], minlength=3)
