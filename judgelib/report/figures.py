"""How the report and the pages write numbers and days."""

from datetime import date

_MINUS, _NONE = "\N{MINUS SIGN}", "\N{EN DASH}"


def percent(share: float | None) -> str:
    return _NONE if share is None else f"{share:.1%}"


def grade(mean: float | None) -> str:
    return _NONE if mean is None else f"{mean:.2f}"


def level(value: float | None, is_mean: bool = False) -> str:
    return grade(value) if is_mean else percent(value)


def change(value: float | None, is_mean: bool = False) -> str:
    """In grades, or else in points."""
    if value is None:
        return _NONE
    return (f"{value:+z.2f}" if is_mean else f"{100 * value:+z.1f}").replace("-", _MINUS)


def day_name(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


FILTERS = {
    "percent": percent,
    "level": level,
    "change": change,
    "day": day_name,
    "whole": "{:,.0f}".format,
    "dollars": lambda usd: "under $0.01" if 0 < usd < 0.005 else f"${usd:,.2f}",
}
