"""`judgelib run`, `backfill` and `nightly`: the commands that judge days."""

import logging
import sys
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import click

import judgelib
from judgelib.cli.basis import show_basis
from judgelib.cli.classes import show_classes
from judgelib.cli.plan import plan_summary
from judgelib.cli.shadow import show_comparison
from judgelib.cli.shared import (
    DAY,
    agrees,
    config_argument,
    emit,
    interval,
    json_option,
    rate,
    say,
    say_table,
)
from judgelib.errors import InputError, JudgelibError

_JOB_OPTIONS = [
    click.option("--uncalibrated", is_flag=True, help="Without a calibration, publish raw rates."),
    click.option(
        "--retry-unjudged", is_flag=True, help="Send refused, over-long and unparsable rows again."
    ),
    click.option(
        "--batch", is_flag=True, help="Use the Batch API: half price, up to a day's wait."
    ),
    click.option(
        "--replace",
        is_flag=True,
        help="Let a day replace its figures though it has lost rows, or would no longer be sound.",
    ),
    click.option(
        "--logs-moved", is_flag=True, help="This store's logs are now at logs.path. Needed once."
    ),
    click.option(
        "--engine",
        type=click.Choice(["auto", "ray", "local"]),
        default="auto",
        help="Where workers run. By default, short jobs stay in this process.",
    ),
    click.option("--ray-address", help="Join this Ray cluster. [default: RAY_ADDRESS]"),
    click.option(
        "--ray-wait",
        type=click.FloatRange(0),
        default=300,
        metavar="SECONDS",
        help="How long to wait for a cluster that has no free worker. [default: 300]",
    ),
    click.option(
        "--workers",
        type=click.IntRange(1, 10_000),
        help="Ray tasks at once; an autoscaler grows to fit. [default: one for each CPU]",
    ),
    click.option(
        "--prometheus",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Also write the run's summary to this file, in Prometheus's text format.",
    ),
    json_option,
]


def _job_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_JOB_OPTIONS):
        command = option(command)
    return command


@click.command()
@config_argument
@click.option("--date", "day", type=DAY, help="[default: yesterday, in logs.timezone]")
@click.option(
    "--catch-up",
    type=click.IntRange(0, 3650),
    default=0,
    metavar="N",
    help="Also redo any of the N days before that is missing, changed or has rows to retry.",
)
@click.option("--allow-empty", is_flag=True, help="Let a day with no rows replace real figures.")
@_job_options
def run(
    config: judgelib.Config, day: date | None, catch_up: int, allow_empty: bool, **flags: Any
) -> None:
    """Judge a day's traffic and publish its corrected rates."""
    finish(partial(judgelib.run, config, day, catch_up=catch_up, allow_empty=allow_empty), **flags)


@click.command()
@config_argument
@click.option("--from", "first", type=DAY, required=True, help="The first day.")
@click.option("--to", "last", type=DAY, required=True, help="The last day, which is included.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before spending.")
@click.option(
    "--shadow", is_flag=True, help="Judge and compare with what is published; publish nothing."
)
@_job_options
def backfill(
    config: judgelib.Config, first: date, last: date, yes: bool, shadow: bool, **flags: Any
) -> None:
    """Judge and publish a range of days, newest first."""

    def confirm(plan: judgelib.Plan) -> None:
        logging.getLogger(__name__).info(plan_summary(plan))
        if not (yes or agrees("Go on?")):
            raise InputError("The backfill was not confirmed. Pass --yes to run it unattended.")

    job = partial(judgelib.backfill, config, first, last, shadow=shadow, confirm=confirm)
    finish(job, compare=partial(judgelib.compare_shadow, config) if shadow else None, **flags)


@click.command(params=list(run.params), context_settings={"default_map": {"catch_up": 3}})
def nightly(
    config: judgelib.Config, day: date | None, catch_up: int, allow_empty: bool, **flags: Any
) -> None:
    """Check for drift, then run, by default with --catch-up 3."""
    finish(
        partial(judgelib.nightly, config, day, catch_up=catch_up, allow_empty=allow_empty), **flags
    )


def finish(
    job: Callable[..., judgelib.RunRecord],
    *,
    engine: Any,
    ray_address: str | None,
    ray_wait: float,
    workers: int | None,
    prometheus: Path | None,
    compare: Callable[[judgelib.RunRecord], list[judgelib.Comparison]] | None = None,
    **switches: bool,
) -> None:
    """Run a job, report what it did even if it stopped, and exit with its code."""

    def report(record: judgelib.RunRecord) -> None:
        if compare and not record.error:
            comparisons = compare(record)
            with_comparisons = vars(record) | {"comparisons": comparisons}
            emit(with_comparisons, lambda _: show_run(record, comparisons))
        else:
            emit(record, show_run)
        if prometheus:
            from judgelib.alerts.prometheus import write_prometheus

            write_prometheus(record, prometheus)

    placement = judgelib.Placement(engine, ray_address, workers, ray_wait)
    try:
        record = job(options=judgelib.Options(placement=placement, **switches))
    except JudgelibError as error:
        if error.record:
            report(error.record)
        raise
    report(record)
    sys.exit(record.exit_code)


def show_run(record: judgelib.RunRecord, comparisons: Sequence[judgelib.Comparison] = ()) -> None:
    from judgelib.gate import NO_PASSING

    header = ["date", "criterion", "", "rows", "judged", "raw", "corrected", "interval", "status"]
    rows = [
        [
            *(d.date, d.criterion, d.action.replace("_", " ")),
            *(f"{d.n_rows:,}", f"{d.n_sampled - d.n_unjudged:,}"),
            *(rate(d.raw_rate), rate(d.estimate), interval(d.ci_low, d.ci_high), d.status or "-"),
        ]
        for d in sorted(record.days, key=lambda d: (d.date, d.criterion))
    ]
    if rows:
        # With no pass rate at all, the figures are only those of the next table.
        width = 5 if {d.status for d in record.days} - {None} == {NO_PASSING} else None
        say_table(header[:width], [row[:width] for row in rows], left=3)
    show_classes(record.days)
    for d in record.days:
        notes = [f"{n:,} {why}" for why, n in d.outcomes.items() if why != "judged"]
        notes = [f"unjudged: {', '.join(notes)}"] if notes else []
        notes += [f"{d.duplicate_ids:,} duplicate ids dropped"] if d.duplicate_ids else []
        if d.differing_ids:
            among = " in the sample" if d.n_sampled < d.n_rows else ""
            notes.append(f"the copies of {d.differing_ids:,} ids differ{among}")
        if notes:
            say(f"{d.date} {d.criterion}: {'; '.join(notes)}.")
        for row in d.left_out:
            say(f"  Left out: {row}")
        if d.note and d.note != record.error:
            say(f"{d.date} {d.criterion}: {d.note}")
    show_basis(record)
    if without_time := max((d.without_time for d in record.days), default=0):
        say(f"{without_time:,} rows in the files read have no time, and so belong to no day.")
    for alert in record.alerts:
        if alert.kind != "misfit" or not record.misfits:  # else it is shown above
            say(f"Alert ({alert.kind}), {alert.date} {alert.criterion}: {alert.message}")
    cost = "" if record.usd is None else f", ${record.usd:,.2f}"
    refused = f" ({record.refused:,} refused)" if record.refused else ""
    tokens = record.input_tokens + record.output_tokens
    say(
        f"{record.calls:,} calls{refused}, {tokens:,} tokens{cost}, {record.seconds:,.1f} s. "
        f"Run {record.run_id}."
    )
    for comparison in comparisons:
        show_comparison(comparison)
