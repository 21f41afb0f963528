"""A line chart as inline SVG. A page that shows one needs static/chart.css.

Places are percentages, so the chart takes any width and its text keeps its size.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from judgelib.report.markup import render

Values = Sequence[float | None]  # one for each slot, where None leaves a gap
_MOST_DOTS, _MOST_NAMES = 62, 7


class Slot(NamedTuple):
    """One place along the chart, such as a day."""

    name: str  # on the axis
    title: str = ""  # under the pointer
    link: str | None = None  # for a pointer alone, so the page must have it elsewhere too
    is_ringed: bool = False
    divider: str | None = None  # the name of an upright line just before it


class Line(NamedTuple):
    """A series. Its `look` is `c0` to `c9` for a colour, `raw` for dashes, or `bars`."""

    name: str
    values: Values
    look: str = "c0"
    lows: Values = ()  # of a band around it
    highs: Values = ()


def line_chart(
    description: str,
    slots: Sequence[Slot],
    lines: Sequence[Line],
    *,
    label: Callable[[float], str] = "{:g}".format,
    levels: Mapping[str, float] | None = None,
    covers: Sequence[float] = (),
    keys: Mapping[str, str] | None = None,
) -> Markup:
    """`levels` are named level lines, and the axis `covers` some values besides those drawn.

    The legend names the lines that have a name, and then `keys`, which are names by their look.
    """
    drawn = (v for line in lines for own in (line.values, line.lows, line.highs) for v in own)
    known = [*(v for v in drawn if v is not None), *covers, *(levels or {}).values()]
    is_low = lines[0].look == "bars"
    ticks = _ticks(min(known, default=0), max(known, default=1), 2 if is_low else 5)
    step = math.ceil(len(slots) / _MOST_NAMES) or 1
    return render(
        "chart",
        description=description,
        slots=slots,
        lines=lines,
        plane=_Plane(len(slots), ticks),
        is_low=is_low,
        is_dense=len(slots) > 2 * _MOST_DOTS,
        label=label,
        levels=levels or {},
        keys=keys or {},
        named=range(len(slots) - 1, -1, -step),  # from the last, which is the one looked for
    )


@dataclass(frozen=True)
class _Plane:
    """From slots and values to percentages of the width and the height."""

    slots: int
    ticks: list[float]

    def x(self, place: float) -> float:
        return round(100 * (place + 0.5) / self.slots, 2)

    def y(self, value: float) -> float:
        return round(100 * (self.ticks[-1] - value) / (self.ticks[-1] - self.ticks[0]), 1)

    def line(self, values: Values) -> str:
        return "".join(f"M{self._through(run)}" for run in _runs(values))

    def dots(self, values: Values) -> str:
        """Among many slots, only for a value that no line reaches."""
        runs = (run for run in _runs(values) if self.slots <= _MOST_DOTS or len(run) == 1)
        return "".join(f"M{self._through([point])}h0" for run in runs for point in run)

    def band(self, lows: Values, highs: Values) -> str:
        runs = zip(_runs(lows), _runs(highs), strict=True)
        return "".join(f"M{self._through(_wide(low) + _wide(high)[::-1])}z" for low, high in runs)

    def bars(self, values: Values) -> str:
        half = 0.38 if self.slots <= _MOST_DOTS else 0.5
        return "".join(
            f"M{self.x(place - half)} 100V{self.y(value)}H{self.x(place + half)}V100z"
            for place, value in enumerate(values)
            if value
        )

    def ring(self, place: int, lines: Sequence[Line]) -> float:
        """On the first line that has a value there, or else on the axis."""
        return next((self.y(v) for line in lines if (v := line.values[place]) is not None), 100)

    def _through(self, points: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{self.x(place)},{self.y(value)}" for place, value in points)


def _runs(values: Values) -> Iterator[list[tuple[float, float]]]:
    """The places and values between one gap and the next."""
    known = [(place, value) for place, value in enumerate(values) if value is not None]
    for _, run in groupby(enumerate(known), lambda pair: pair[1][0] - pair[0]):
        yield [point for _, point in run]


def _wide(run: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """A band needs a width, even around a single slot."""
    return run if run[1:] else [(run[0][0] + side, run[0][1]) for side in (-0.15, 0.15)]


def _ticks(low: float, high: float, steps: int) -> list[float]:
    """Round values that reach both, in about so many equal steps."""
    if high - low < 1e-9:
        low, high = min(low, 0), max(high, 0) or 1
    unit = 10 ** math.floor(math.log10((high - low) / steps))
    step = next(unit * n for n in (1, 2, 5, 10, 20) if unit * n * steps >= high - low - 1e-9)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(n * step, 12) for n in range(first, last + 1)]
