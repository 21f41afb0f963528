"""Printing how a shadow backfill compares with what is published."""

import judgelib
from judgelib.cli.shared import rate, say

_AGREE = "  That interval holds 0, as it should: both judges measure the same rows."
_DISAGREE = (
    "  That interval leaves out 0, yet both judges measure the same rows, so one calibration is "
    "probably wrong. Draw fresh labels with `judgelib labels sample CONFIG`."
)


def show_comparison(result: judgelib.Comparison) -> None:
    say()
    if not result.rows:
        say(f"{result.criterion}: no row of these days has a published verdict to compare with.")
        return
    flips = result.to_pass + result.to_fail
    say(f"{result.criterion}: {', '.join(result.current_versions)} -> {result.shadow_version}")
    say(
        f"  {flips:,} of the {result.rows:,} rows that both judged flipped "
        f"({flips / result.rows:.1%}): {result.to_pass:,} to pass, {result.to_fail:,} to fail."
    )
    for name, shift in ("Raw", result.raw), ("Corrected", result.corrected):
        if shift:
            moved = f"{shift.shift:+.3f} [{shift.ci_low:+.3f}, {shift.ci_high:+.3f}]"
            say(f"  {name} rate: {rate(shift.current)} -> {rate(shift.shadow)}, a shift of {moved}")
        else:
            say(f"  {name} rate: one of the judges has no calibration that gives an estimate.")
    if shift := result.corrected:
        say(_AGREE if shift.ci_low <= 0 <= shift.ci_high else _DISAGREE)
    if days := len(result.unpublished_days):
        say(f"  Days left out because they are not published: {days}")
    if days := len(result.changed_days):
        say(f"  Days whose logs changed after publication, which can flip rows too: {days}")
    for flip in result.examples:
        say(f"  {flip.date} {_line(flip.id)}")
        say(f"    was {flip.current_label}: {_line(flip.current_reasoning)}")
        say(f"    now {flip.shadow_label}: {_line(flip.shadow_reasoning)}")


def _line(text: str | None) -> str:
    line = " ".join((text or "-").split())
    return line if len(line) <= 300 else f"{line[:297]}..."
