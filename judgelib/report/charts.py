"""A criterion's charts. Each has a place for every day, so that a missing one is a gap."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from markupsafe import Markup

from judgelib.report.figures import day_name, grade, percent
from judgelib.report.line_chart import Line, Slot, Values, line_chart
from judgelib.report.links import FailureLinks
from judgelib.report.published import Row
from judgelib.report.trend import Trend

_COLOURS = 10
_MOST_NUMBERED_CHANGES = 9
_Format = Callable[[float | None], str]


@dataclass(frozen=True)
class Charts:
    """Those of the figures ring each day that has an alert, and link to every day."""

    trend: Trend
    alerted: Collection[date]
    links: FailureLinks

    def rate(self, floor: float | None) -> Markup:
        return self._with_raw("pass rate", self.trend.days, "raw_rate", floor)

    def mean(self, means: Sequence[Row]) -> Markup:
        return self._with_raw("mean", means, "raw", None)

    def shares(self, shares: Mapping[str, Sequence[Row]]) -> Markup:
        lines = [
            self._estimates(label, rows, f"c{number % _COLOURS}")
            for number, (label, rows) in enumerate(shares.items())
        ]
        titles = [
            ", ".join(f"{line.name}: {percent(line.values[n])}" for line in lines)
            for n in range(len(self._days))
        ]
        description = "Each label's corrected share with its interval, for each day"
        return line_chart(description, self._slots(titles), lines, label=_percent, keys=self._keys)

    def unjudged(self) -> Markup:
        days = (day for day in self.trend.days if day["n_sampled"])
        shares = {day["date"]: day["n_unjudged"] / day["n_sampled"] for day in days}
        return self._bars("The share of rows with no verdict", shares, _percent, top=0.01)

    def cost(self) -> Markup:
        if (usd := self.trend.usd) and any(usd.values()):
            return self._bars("The cost of judging", usd, "${:,.6g}".format, top=0)
        return self._bars("The calls made", self.trend.calls, _short, top=5)

    def _with_raw(self, what: str, rows: Sequence[Row], raw: str, floor: float | None) -> Markup:
        own = self._estimates(f"Corrected {what}", rows, "c0")
        raws = Line(f"The judge's raw {what}", self._column(rows, raw), "raw")
        write, label = (grade, _short) if what == "mean" else (percent, _percent)
        titles = [
            _title(write, *day)
            for day in zip(own.values, own.lows, own.highs, raws.values, strict=True)
        ]
        interval = f"{100 * self.trend.latest['confidence']:g}% interval"
        return line_chart(
            f"The corrected {what} with its interval, and the raw one, for each day",
            self._slots(titles),
            [own, raws],
            label=label,
            levels={} if floor is None else {"": floor},
            keys={"band": interval} | ({} if floor is None else {"level": "Floor"}) | self._keys,
        )

    def _bars(
        self, what: str, values: Mapping[date, float], label: Callable[[float], str], top: float
    ) -> Markup:
        slots = [Slot(self._name(day)) for day in self._days]
        bars = Line("", list(map(values.get, self._days)), "bars")
        return line_chart(f"{what}, for each day", slots, [bars], label=label, covers=[0, top])

    def _estimates(self, name: str, rows: Sequence[Row], look: str) -> Line:
        values, lows, highs = (self._column(rows, n) for n in ("estimate", "ci_low", "ci_high"))
        return Line(name, values, look, lows, highs)

    def _column(self, rows: Sequence[Row], name: str) -> Values:
        return list(map({row["date"]: row[name] for row in rows}.get, self._days))

    def _slots(self, titles: Sequence[str]) -> list[Slot]:
        published, changes = {row["date"] for row in self.trend.days}, self.trend.judge_changes
        is_numbered = len(changes) <= _MOST_NUMBERED_CHANGES
        judges = {row["date"]: f"J{n}" * is_numbered for n, row in enumerate(changes, 2)}
        return [
            Slot(
                self._name(day),
                f"{day_name(day)}\n{title if day in published else 'Not published'}",
                self.links.day(day) if day in published else None,
                day in self.alerted,
                judges.get(day),
            )
            for day, title in zip(self._days, titles, strict=True)
        ]

    def _name(self, day: date) -> str:
        return _on_the_axis(day, len(self._days))

    @cached_property
    def _days(self) -> list[date]:
        return list(self.trend.span)

    @property
    def _keys(self) -> dict[str, str]:
        keys = {"ring": "Alert"} if any(day in self.trend.span for day in self.alerted) else {}
        return keys | ({"divider": "Judge changed"} if self.trend.judge_changes else {})


def periods_chart(
    periods: Sequence[Row], unit: str, what: str, link: Callable[[Row], str]
) -> Markup:
    """Each of `periods` has `first`, `last`, and a corrected pass rate or mean."""
    write, label = (grade, _short) if what == "mean" else (percent, _percent)
    values, lows, highs = ([row[n] for row in periods] for n in ("estimate", "ci_low", "ci_high"))
    days = (periods[-1]["last"] - periods[0]["first"]).days
    slots = [
        Slot(
            f"{row['first']:%b %Y}" if unit == "month" else _on_the_axis(row["first"], days),
            f"{day_name(row['first'])} to {day_name(row['last'])}\n"
            + (
                _title(write, row["estimate"], row["ci_low"], row["ci_high"], row["raw"])
                if row["n_days"]
                else row["status"].replace("_", " ")
            ),
            link(row),
        )
        for row in periods
    ]
    description = f"The corrected {what} with its interval, for each {unit}"
    return line_chart(description, slots, [Line("", values, "c0", lows, highs)], label=label)


def _title(
    write: _Format, value: float | None, low: float | None, high: float | None, raw: float | None
) -> str:
    interval = "" if low is None else f" ({write(low)} to {write(high)})"
    return f"{write(value)}{interval}, raw {write(raw)}"


def _on_the_axis(day: date, days: int) -> str:
    return f"{day:%b %Y}" if days > 400 else f"{day.day} {day:%b}"


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _short(number: float) -> str:
    size, suffix = (1e6, "M") if number >= 1e6 else (1e3, "k") if number >= 1e3 else (1, "")
    return f"{number / size:g}{suffix}"
