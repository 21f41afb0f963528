"""`judgelib calibrate` and `drift`: measuring the judge, and checking that this still holds."""

from typing import TYPE_CHECKING

import click

import judgelib
from judgelib.cli.basis import labels_used
from judgelib.cli.shared import (
    config_argument,
    emit,
    interval,
    json_option,
    rate,
    say,
    say_advice,
    say_confusion,
)

if TYPE_CHECKING:
    from judgelib.alignment.calibrate import CalibrationReport


@click.command()
@config_argument
@click.option("--retry-unjudged", is_flag=True, help="Send refused and unparsable items again.")
@json_option
def calibrate(config: judgelib.Config, retry_unjudged: bool) -> None:
    """Measure the judge's accuracy on the drawn and test labels."""

    def show(result: judgelib.Calibrated) -> None:
        for c in result.criteria:
            say(f"{c.criterion}: judge {c.judge_version}, calibration {c.calibration_id}")
            _show_accuracy(c)
            say(f"  From {labels_used(c.labels)}.")
            if c.unjudged:
                say("  Left out: " + ", ".join(f"{n} {why}" for why, n in c.unjudged.items()))
            say(f"  Judge versions that have used this test set: {c.versions_tested}")
            say_advice(c.advice, config, c.criterion)
            for warning in c.warnings:
                say(f"  Warning: {warning}")
        say(f"{result.calls:,} calls.")

    result = judgelib.calibrate(config, retry_unjudged=retry_unjudged)
    emit(result, show, needs_attention=any(c.needs_attention for c in result.criteria))


def _show_accuracy(c: CalibrationReport) -> None:
    for name, value, limits, right, wrong, kind in (
        ("TPR", c.tpr, c.tpr_interval, c.tp, c.fn, "passes"),
        ("TNR", c.tnr, c.tnr_interval, c.tn, c.fp, "fails"),
    ):
        if limits and right is not None and wrong is not None:
            # Drawn labels are weighted, so their plain counts would not give these rates.
            counts = "" if c.labels.drawn else f"  {right} of {right + wrong} {kind}"
            say(f"  {name} {rate(value)} {interval(*limits)}{counts}")
    if len(c.confusion) > 2:
        weighted = "" if c.weighted_kappa is None else f", weighted {rate(c.weighted_kappa)}"
        say(f"  Agreement {rate(c.agreement_rate)}, kappa {rate(c.kappa)}{weighted}")
        if (share := c.misjudged_applicability) is not None:
            say(f"  On {share:.1%} of the items, the judge errs on whether the question applies.")
        say_confusion(c.confusion)


@click.command()
@config_argument
@click.option(
    "--max-items",
    type=click.IntRange(1, 2000),
    default=200,
    show_default=True,
    help="The most items for each criterion. Each is judged twice.",
)
@json_option
def drift(config: judgelib.Config, max_items: int) -> None:
    """Judge known items again, to see whether the judge has moved."""
    result = judgelib.check_drift(config, max_items=max_items)
    emit(result, _show_drift, needs_attention=result.has_moved)


def _show_drift(result: judgelib.Drift) -> None:
    for check in result.criteria:
        state = "has moved" if check.has_moved else "shows no drift"
        say(f"{check.criterion}: judge {check.judge_version} {state}.")
        say(f"  {check.finding}")
        if check.test.flips:
            say(f"  Against the labels, {check.test.fixed} are fixed, {check.test.broken} broken.")
        if check.left_out:
            say(f"  Left out, for want of a verdict: {check.left_out}")
    if result.has_moved:
        say("The calibration no longer holds. Run `judgelib calibrate`, and backfill.")
    for name, days in result.marked.items():
        say(f"{name}: {len(days)} published days, from {days[0]}, are now marked judge_moved.")
    say(f"{result.spend.calls:,} calls.")
