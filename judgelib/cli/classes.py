"""Printing each label's share, and a scale's mean."""

from collections.abc import Sequence

import judgelib
from judgelib.cli.shared import interval, rate, say_table


def named_figures(classes: judgelib.ClassFigures) -> dict[str, judgelib.ClassFigure]:
    mean = {"mean": classes.mean} if classes.mean else {}
    return mean | {f"share of {label}": share for label, share in classes.shares.items()}


def show_classes(days: Sequence[judgelib.DayResult]) -> None:
    """For each criterion, the newest day in full. Several days also get a row each."""
    for name in dict.fromkeys(day.criterion for day in days):
        own = {day.date: day.classes for day in days if day.criterion == name and day.classes}
        if not own:
            continue
        newest = named_figures(own[max(own)])
        if len(own) > 1:
            found = {day: named_figures(classes) for day, classes in sorted(own.items())}
            rows = [
                [day, *(rate(figures[key].estimate if key in figures else None) for key in newest)]
                for day, figures in found.items()
            ]
            say_table([f"{name}, corrected", *newest], rows)
        rows = [
            [key, rate(f.raw), rate(f.estimate), interval(f.ci_low, f.ci_high), f.status]
            for key, f in newest.items()
        ]
        say_table([f"{max(own)} {name}", "raw", "corrected", "interval", "status"], rows)
