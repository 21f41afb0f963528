"""How the report writes its numbers and days."""

from datetime import date

_MINUS = "\N{MINUS SIGN}"


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def grade(mean: float | None) -> str:
    return "n/a" if mean is None else f"{mean:.2f}"


def points(change: float) -> str:
    return f"{round(100 * change, 1) + 0:+.1f}".replace("-", _MINUS)


def grades(change: float) -> str:
    return f"{round(change, 2) + 0:+.2f}".replace("-", _MINUS)


def day_name(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


FILTERS = {
    "percent": percent,
    "grade": grade,
    "points": points,
    "grades": grades,
    "day": day_name,
    "whole": "{:,.0f}".format,
    "dollars": lambda usd: "under $0.01" if 0 < usd < 0.005 else f"${usd:,.2f}",
}
