"""`judgelib compare`: is B better than A."""

from datetime import date
from typing import TYPE_CHECKING, Any

import click

import judgelib
from judgelib.cli.shared import (
    DAY,
    config_argument,
    emit,
    interval,
    json_option,
    rate,
    say,
    say_table,
)

if TYPE_CHECKING:
    from judgelib.store.classes import ClassFigure


@click.command()
@config_argument
@click.option("--from", "first", type=DAY, required=True, help="The first day.")
@click.option("--to", "last", type=DAY, help="The last day.  [default: the first]")
@click.option("--column", required=True, help="The column of the logs that tells the sides apart.")
@click.option("--a", required=True, help="Its value for A, the baseline.")
@click.option("--b", required=True, help="Its value for B.")
@click.option("--pair-by", help="A column of keys. Only those that both sides have count, once.")
@click.option("--where", metavar="SQL", help="Keep the rows of which this is true.")
@click.option("--criterion", help="[default: all]")
@json_option
def compare(config: judgelib.Config, first: date, last: date | None, **options: Any) -> None:
    """Give B's true rate less A's, with no calls."""
    found = judgelib.compare(config, first, last, **options)
    emit(found, _show, needs_attention=any(own.needs_attention for own in found))


def _show(found: list[judgelib.Difference]) -> None:
    for number, own in enumerate(found):
        a, b = own.a, own.b
        verdicts = {"a_better": f"A ({a.value}) is better", "b_better": f"B ({b.value}) is better"}
        status = "" if own.status == "ok" else f" ({own.status})"
        say(
            "\n" * bool(number)
            + f"{own.criterion}: {verdicts.get(own.verdict, own.verdict)}{status}"
        )
        if own.n_days:
            _show_figures(own)
        if own.n_pairs is not None:
            say(
                f"{own.n_pairs:,} pairs. Left out, with no partner: {a.n_left_out:,} rows of A and "
                f"{b.n_left_out:,} of B."
            )
        for note in own.notes:
            say(note)


def _show_figures(own: judgelib.Difference) -> None:
    rows = [
        [f"{name}: {side.value}", f"{side.n_rows:,}", rate(side.raw), *_corrected(side)]
        for name, side in (("A", own.a), ("B", own.b))
    ]
    rows += [_gap("B less A", own.raw_difference, own)] if own.measure else []
    classes = {f"share of {label}": figure for label, figure in own.shares.items()}
    classes |= {"mean": own.mean} if own.mean and own.measure != "mean" else {}
    if own.not_applicable and own.not_applicable not in own.shares.values():
        classes["not applicable"] = own.not_applicable
    rows += [_gap(f"B less A, {name}", gap.raw, gap) for name, gap in classes.items()]
    estimate = "mean" if own.measure == "mean" else "estimate"
    say_table([own.column, "rows", "raw", estimate, "interval"], rows)


def _corrected(side: judgelib.Side) -> list[str]:
    return [rate(side.estimate), interval(side.ci_low, side.ci_high)]


def _gap(name: str, raw: float | None, gap: judgelib.Difference | ClassFigure) -> list[str]:
    limits = "-" if gap.ci_low is None else f"[{_signed(gap.ci_low)}, {_signed(gap.ci_high)}]"
    return [name, "", _signed(raw), _signed(gap.estimate), limits]


def _signed(value: float | None) -> str:
    return "-" if value is None else f"{value:+.3f}"
