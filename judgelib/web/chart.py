"""The chart of agreement over judge versions."""

import io
import math
from functools import lru_cache

from judgelib.report.drawing import DRAWING
from judgelib.stats.counts import MINIMUM, TARGET

Point = tuple[float | None, float | None, float | None]  # kappa, TPR and TNR
_SERIES = (("Kappa", "#4338ca", "o"), ("TPR", "#0f766e", "s"), ("TNR", "#c2410c", "^"))


@lru_cache(maxsize=8)
def version_chart(points: tuple[Point, ...]) -> bytes:
    """A PNG with a line for each figure, and the versions numbered from 1."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    with DRAWING:
        figure = Figure(figsize=(5.2, 2.7), dpi=200, layout="constrained")
        axes = figure.subplots()
        has_rates = any(point[1:] != (None, None) for point in points)
        for index, (name, colour, marker) in enumerate(_SERIES if has_rates else _SERIES[:1]):
            values = [math.nan if (value := point[index]) is None else value for point in points]
            axes.plot(range(1, len(points) + 1), values, color=colour, marker=marker, label=name)
        for level, name in ((TARGET, "target"), (MINIMUM, "minimum")) if has_rates else ():
            axes.axhline(level, color="#9ca3af", linestyle=":", linewidth=1, zorder=0)
            axes.text(1.01, level, name, transform=axes.get_yaxis_transform(), va="center", size=8)
        axes.set(xlabel="Version", xlim=(0.7, len(points) + 0.3))
        axes.set_ylim(min(axes.get_ylim()[0], 0.5), 1.03)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        image = io.BytesIO()
        figure.savefig(image, format="png")
    return image.getvalue()
