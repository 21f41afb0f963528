import threading
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import click

import judgelib
from judgelib.cli.basis import labels_used
from judgelib.cli.shared import emit, interval, json_option, rate, say, say_table
from judgelib.cli.why import show_why


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default="judgelib-demo")
@click.option("--base-url", help="A real endpoint, in place of the stand-in judge.")
@click.option("--model", help="The model at that endpoint.")
@click.option(
    "--rows",
    type=click.IntRange(1, 99_999),
    default=3000,
    show_default=True,
    help="Rows a day in a new demo. A real model judges a sample of 200 of them.",
)
@click.option(
    "--keep-serving", is_flag=True, help="Leave the stand-in judge up for other commands."
)
@json_option
def demo(folder: Path, keep_serving: bool, **options: Any) -> None:
    """Run the whole flow on generated logs, with no key."""
    emit(judgelib.run_demo(folder, **options), _show)
    if keep_serving:
        from judgelib.demo.flow import demo_project

        with demo_project(folder) as config:
            assert config.endpoint
            click.echo(f"The judge is at {config.endpoint.base_url}. Ctrl-C ends it.", err=True)
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


def _show(result: judgelib.DemoResult) -> None:
    say("\nA week of generated support logs, whose true pass rate is known.")
    if result.is_stand_in:
        say("The judge is a stand-in: a few rules that read the prompt, not a model.")
    if result.first_run:
        say(f"Judged the week: {_calls(result.first_run)}.")
        say("Drew rows to label, and gave them generated labels, from the truth.")
    say(f"Published the corrected rates: {_calls(result.run)}.\n")
    rows = [
        [
            *(d.date, d.criterion, f"{d.n_rows:,}", rate(d.raw_rate), rate(d.estimate)),
            *(interval(d.ci_low, d.ci_high), rate(result.true_rates[d.date])),
        ]
        for d in result.run.days
    ]
    say_table(["date", "criterion", "rows", "raw", "corrected", "interval", "truth"], rows, left=2)
    say()
    _show_errors(result)
    for c in result.calibration.criteria:
        say(f"The correction of {c.criterion} rests on {labels_used(c.labels)}.")
    say()
    for alert in result.run.alerts:
        say(f"Alert on {alert.date}: {alert.message}")
    if result.why:
        say(f"\nWhy? `judgelib why CONFIG --date {result.why[0].date}` says:\n")
        show_why(result.why, judgelib.load_config(result.config_path), result.config_path)
        say()
    say(f"Report: {result.report_path}")
    say(f"Config: {result.config_path} (edit it, and run the demo again)")


def _calls(record: judgelib.RunRecord) -> str:
    return f"{record.calls:,} calls in {record.seconds:.1f} s"


def _show_errors(result: judgelib.DemoResult) -> None:
    errors = [
        (abs(d.raw_rate - truth), abs(d.estimate - truth))
        for d in result.run.days
        for truth in [result.true_rates[d.date]]
        if d.raw_rate is not None and d.estimate is not None
    ]
    if errors:
        raw, corrected = (rate(fmean(column)) for column in zip(*errors, strict=True))
        say(f"On average the raw rate is {raw} from the truth, and the corrected rate {corrected}.")
