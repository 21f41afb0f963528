"""Charts over time, as SVG. They hold no user's text, which matplotlib could read as mathtext."""

import base64
import io
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, timedelta
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from judgelib.report.drawing import DRAWING
from judgelib.report.trend import Row, Trend
from judgelib.stats.draws import Floats

ACCENT, RAW, BAD, MUTED, LINE = "#4338ca", "#c2410c", "#a8271b", "#5d6675", "#e5e8ee"
LABEL_COLOURS = [to_hex(colour) for n in (0, 1) for colour in color_sequences["tab20"][n::2]]
_LARGE = {"wide": (10.5, 3.5), "narrow": (3.7, 2.7)}
_MOST_DOTS = 62
_MOST_NUMBERED_CHANGES = 9


class Chart(NamedTuple):
    """Two data URLs, so that labels stay legible on a phone."""

    wide: str
    narrow: str


def rate_chart(trend: Trend, floor: float | None) -> Chart:
    def draw(axes: Axes) -> None:
        _draw_with_raw(axes, trend, trend.days, "raw_rate")
        if floor is not None:
            axes.axhline(floor, color=BAD, lw=1, ls=":")
        _as_shares(axes)

    return _render(trend, draw, **_LARGE)


def mean_chart(trend: Trend, means: Sequence[Row]) -> Chart:
    return _render(trend, lambda axes: _draw_with_raw(axes, trend, means, "raw"), **_LARGE)


def shares_chart(trend: Trend, shares: Collection[Sequence[Row]]) -> Chart:
    def draw(axes: Axes) -> None:
        for rows, colour in zip(shares, cycle(LABEL_COLOURS), strict=False):
            _draw_estimates(axes, trend, rows, colour)
        _mark_judges(axes, trend)
        _as_shares(axes)

    return _render(trend, draw, **_LARGE)


def _draw_with_raw(axes: Axes, trend: Trend, rows: Sequence[Row], raw_column: str) -> None:
    raw, estimate = _column(trend, rows, raw_column), _column(trend, rows, "estimate")
    size = _dot_size(len(raw))
    axes.plot(raw, color=RAW, lw=1.2, ls=(0, (3, 2)), marker="o", ms=size * 0.6)
    _draw_estimates(axes, trend, rows, ACCENT)
    alerted = np.array(sorted({_place(trend, alert.date) for alert in trend.alerts}), int)
    marked = np.where(np.isnan(estimate), raw, estimate)[alerted]
    [rings] = axes.plot(alerted, marked, "o", ms=size + 6, mfc="none", mec=BAD, mew=1.5)
    rings.set(clip_on=False, in_layout=False)  # with no points, it would shrink the axes
    _mark_judges(axes, trend)


def _draw_estimates(axes: Axes, trend: Trend, rows: Sequence[Row], colour: str) -> None:
    estimate, low, high = (_column(trend, rows, n) for n in ("estimate", "ci_low", "ci_high"))
    x, size = np.arange(len(low)), _dot_size(len(low))
    axes.fill_between(x, low, high, color=colour, alpha=0.13, lw=0)
    is_gap = np.pad(np.isnan(low), 1, constant_values=True)
    alone = is_gap[:-2] & is_gap[2:]  # a band needs two days, so these get a bar
    axes.vlines(x[alone], low[alone], high[alone], color=colour, alpha=0.13, lw=8)
    axes.plot(x, estimate, color=colour, lw=1 + size / 3.5, marker="o", ms=size)


def _dot_size(days: int) -> float:
    return 3.5 if days <= _MOST_DOTS else 1


def _as_shares(axes: Axes) -> None:
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(0, bottom - 0.01), min(1, top + 0.01))
    axes.yaxis.set_major_formatter(FuncFormatter(_percent))


def unjudged_chart(trend: Trend) -> Chart:
    shares = {d["date"]: d["n_unjudged"] / d["n_sampled"] for d in trend.days if d["n_sampled"]}
    return _bars(trend, shares, _percent, least_top=0.01)


def cost_chart(trend: Trend) -> Chart:
    if trend.usd and any(trend.usd.values()):
        return _bars(trend, trend.usd, lambda usd, _: rf"\${usd:,.6g}", least_top=0)
    return _bars(trend, trend.calls, lambda calls, _: f"{calls:,.0f}", least_top=5)


def _bars(
    trend: Trend,
    values: Mapping[date, float],
    label: Callable[[float, int], str],
    *,
    least_top: float,
) -> Chart:
    heights = np.nan_to_num(_by_day(trend, values))

    def draw(axes: Axes) -> None:
        if len(heights) <= _MOST_DOTS:
            axes.bar(range(len(heights)), heights, color="#9aa1d8", width=0.75)
        else:
            axes.stairs(heights, np.arange(len(heights) + 1) - 0.5, color="#9aa1d8", fill=True)
        if not heights.any():
            axes.text(0.5, 0.25, "None", transform=axes.transAxes, ha="center", c=MUTED)
        axes.set_ylim(0, max(least_top, 1.1 * heights.max()))
        axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(label))

    return _render(trend, draw, wide=(5, 1.7), narrow=(3.7, 1.5))


def _mark_judges(axes: Axes, trend: Trend) -> None:
    changes = trend.judge_changes
    for number, day in enumerate(changes, 2):
        place = _place(trend, day["date"]) - 0.5
        axes.axvline(place, color=MUTED, lw=1)
        if len(changes) <= _MOST_NUMBERED_CHANGES:
            above = axes.get_xaxis_transform()
            axes.text(place, 1.02, f"J{number}", transform=above, ha="center", size=9, c=MUTED)


def _render(trend: Trend, draw: Callable[[Axes], None], **sizes: tuple[float, float]) -> Chart:
    first, span = trend.days[0]["date"], _place(trend, trend.latest["date"]) + 1
    pattern = "%b %Y" if span > 400 else "%d %b"
    urls = {}
    for name, size in sizes.items():
        with DRAWING:
            figure = Figure(figsize=size, layout="constrained")
            axes = figure.subplots()
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            draw(axes)
            step = -(-span // int(size[0] * 1.1))
            ticks = range(span - 1, -1, -step)  # from the newest day, which is the one looked for
            axes.set_xticks(ticks, [f"{first + timedelta(t):{pattern}}".lstrip("0") for t in ticks])
            axes.set_xlim(-0.5, span - 0.5)
            axes.spines[["top", "right", "left"]].set_visible(False)
            axes.spines["bottom"].set_color("#b9bfca")
            axes.tick_params(colors=MUTED, labelsize=9, left=False)
            axes.grid(axis="y", color=LINE)
            axes.set_axisbelow(True)
            image = io.BytesIO()
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        urls[name] = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return Chart(**urls)


def _percent(share: float, _position: int) -> str:
    return f"{100 * share:.4g}%"


def _place(trend: Trend, day: date) -> int:
    first: date = trend.days[0]["date"]
    return (day - first).days


def _column(trend: Trend, rows: Sequence[Row], name: str) -> Floats:
    return _by_day(trend, {row["date"]: row[name] for row in rows})


def _by_day(trend: Trend, values: Mapping[date, float | None]) -> Floats:
    """A value for every day of the span. Where there is none, NaN leaves a gap in the chart."""
    series = np.full(_place(trend, trend.latest["date"]) + 1, np.nan)
    for day, value in values.items():
        series[_place(trend, day)] = np.nan if value is None else value
    return series
