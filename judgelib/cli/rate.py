"""`judgelib rate`: any period and slice."""

from collections.abc import Iterator
from datetime import date
from itertools import groupby

import click

import judgelib
from judgelib.cli import shared
from judgelib.cli.classes import named_figures
from judgelib.cli.shared import DAY, config_argument, emit, interval, json_option, say, say_table
from judgelib.dates import UNITS, Unit


@click.command()
@config_argument
@click.option("--from", "first", type=DAY, required=True, help="The first day.")
@click.option("--to", "last", type=DAY, help="The last day.  [default: the first]")
@click.option(
    "--per",
    type=click.Choice(UNITS, case_sensitive=False),
    help="Give a rate for each. Weeks begin on Monday.",
)
@click.option("--by", metavar="A,B", multiple=True, help="Columns of the logs to group by.")
@click.option("--where", metavar="SQL", help="Keep the rows of which this is true.")
@click.option("--criterion", help="[default: all]")
@json_option
def rate(
    config: judgelib.Config,
    first: date,
    last: date | None,
    per: Unit | None,
    by: tuple[str, ...],
    where: str | None,
    criterion: str | None,
) -> None:
    """Give the corrected rate of any period and slice, with no calls."""
    columns = [name for names in by for name in map(str.strip, names.split(",")) if name]
    rates = judgelib.rate(
        config, first, last, per=per, by=columns, where=where, criterion=criterion
    )
    emit(rates, _show, needs_attention=any(rate.needs_attention for rate in rates))


def _show(rates: list[judgelib.Rate]) -> None:
    for number, (name, found) in enumerate(groupby(rates, lambda rate: rate.criterion)):
        own = list(found)
        columns = max((list(rate.group) for rate in own), key=len)
        say("\n" * bool(number) + name)
        has_classes = any(rate.classes for rate in own)
        names = ["from", "to", *columns, *["measure"] * has_classes]
        say_table(
            [*names, "rows", "raw", "corrected", "interval", "status"],
            (line for rate in own for line in _lines(rate, columns, has_classes)),
            left=len(names),
        )
        for note in dict.fromkeys(note for rate in own for note in rate.notes):
            say(note)


def _lines(rate: judgelib.Rate, columns: list[str], has_classes: bool) -> Iterator[list[object]]:
    passes = judgelib.ClassFigure(
        rate.status, rate.estimate, rate.ci_low, rate.ci_high, rate.raw_rate
    )
    figures = {} if rate.status == "no_passing" and rate.classes else {"pass rate": passes}
    for name, own in (figures | (named_figures(rate.classes) if rate.classes else {})).items():
        yield [
            *(rate.first, rate.last, *(rate.group.get(column, "-") for column in columns)),
            *[name] * has_classes,
            *(
                f"{rate.n_rows:,}" if rate.n_days else "-",
                shared.rate(own.raw),
                shared.rate(own.estimate),
            ),
            *(interval(own.ci_low, own.ci_high), own.status),
        ]
