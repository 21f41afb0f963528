"""`judgelib failures`: a day's failed rows, in a file."""

from datetime import date
from pathlib import Path
from typing import Any

import click

import judgelib
from judgelib.cli.shared import DAY, config_argument, emit, json_option, say


@click.command()
@config_argument
@click.option("--date", "day", type=DAY, required=True, help="A published day.")
@click.option("--where", metavar="SQL", help="Only the rows of which this is true.")
@click.option(
    "--segment",
    "segments",
    type=(str, str),
    multiple=True,
    metavar="COLUMN VALUE",
    help="Only the rows with this value, as `rate` and `why` spell it. It may be repeated.",
)
@click.option(
    "--in-row",
    type=click.Choice(["any", "no"]),
    help="Under logs.group: which of a trace's rows has that value.  [default: the first with one]",
)
@click.option("--theme", metavar="ID", help="Only this theme, by the id that `why` gives it.")
@click.option("--criterion", help="Only this criterion.")
@click.option("--label", help="The rows with this label, in place of all that fail.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    help="A file that ends in .csv, .jsonl or .parquet.",
)
@click.option("--overwrite", "--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--limit", type=int, help="At most so many rows, drawn at random.")
@json_option
def failures(config: judgelib.Config, day: date, out: Path, **options: Any) -> None:
    """Write a day's failed rows, with their traces and the judge's reasoning."""
    results = judgelib.failures(config, day, out, **options)
    is_short = any(own.n_without_trace or not own.judge_version for own in results)
    emit(results, _show, needs_attention=is_short)


def _show(results: list[judgelib.Failures]) -> None:
    for result in results:
        part = f"{result.n_written:,} of " if result.n_written < result.n_matching else ""
        rows = f"{result.n_matching:,} {'row' if result.n_matching == 1 else 'rows'}"
        say(f"{result.criterion}: {part}{rows} in {result.path}.")
        for line in [f"Theme: {result.theme}"] * bool(result.theme) + result.notes:
            say(f"  {line}")
