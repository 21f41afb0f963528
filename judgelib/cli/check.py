"""`judgelib check`: a release gate for CI."""

from typing import Any

import click

import judgelib
from judgelib.cli.shared import config_argument, emit, json_option, say, say_table

_ROWS_SHOWN = 5


def _withdraw(_: click.Context, __: click.Parameter, summary: str | None) -> str | None:
    """Before the config is read, which may fail."""
    from judgelib.questions.check.outputs import withdraw_summary

    if summary:
        withdraw_summary(summary)
    return summary


@click.command()
@config_argument
@click.argument("file")
@click.option("--min", metavar="X", help="The least true rate, as 0.85 or 85%; or a scale's mean.")
@click.option("--baseline", metavar="FILE", help="The same cases, as the last release had them.")
@click.option("--max-drop", metavar="X", help="The most that it may lie under the baseline's.")
@click.option("--criterion", help="Check only this one.")
@click.option("--id", metavar="COLUMN", help="What names a case. By default logs.id, or else `id`.")
@click.option(
    "--summary",
    metavar="FILE",
    is_eager=True,
    callback=_withdraw,
    help="Write Markdown for a pull request here.",
)
@click.option("--out", metavar="FILE", help="Write the rows that broke: .csv, .jsonl or .parquet.")
@click.option("--overwrite", "--force", is_flag=True, help="Replace files that no check wrote.")
@click.option("--retry-unjudged", is_flag=True, help="Ask again where a reply gave no verdict.")
@json_option
def check(config: judgelib.Config, file: str, **options: Any) -> None:
    """Judge a file, and exit 0 only if its interval shows that a bar is met."""
    checks = judgelib.check(config, file, **options)
    emit(checks, _show, needs_attention=any(own.result != "passed" for own in checks))


def _show(checks: list[judgelib.Check]) -> None:
    from judgelib.questions.check.summary import HEADER, sentences, shortened, table_rows

    rows = (row for own in checks for row in table_rows(own, own.criterion))
    say_table([name.lower() for name in HEADER], rows, left=3)
    for own in checks:
        say(f"\n{own.criterion}: {own.result}")
        for sentence in sentences(own):
            say(f"  {sentence}")
        for row in own.broken[:_ROWS_SHOWN]:
            why = shortened(row.reasoning or f"(trace) {row.excerpt}")
            say(f"  Broke: {shortened(row.id)}, {row.baseline_label} -> {row.label}: {why}")
