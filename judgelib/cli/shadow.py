"""Printing how a shadow backfill compares with what is published."""

from collections import Counter
from typing import TYPE_CHECKING

import judgelib
from judgelib.cli.shared import rate, say

if TYPE_CHECKING:
    from judgelib.stats.shift import Shift

_MOVES_SHOWN = 5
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
    say(f"{result.criterion}: {', '.join(result.current_versions)} -> {result.shadow_version}")
    if result.raw:
        _show_rate(result)
    if result.moves is not None:
        _show_labels(result, result.moves)
    if days := len(result.unpublished_days):
        say(f"  Days left out because they are not published: {days}")
    if days := len(result.changed_days):
        say(f"  Days whose logs changed after publication, which can flip rows too: {days}")
    for flip in result.examples:
        say(f"  {flip.date} {_line(flip.id)}")
        say(f"    was {flip.current_label}: {_line(flip.current_reasoning)}")
        say(f"    now {flip.shadow_label}: {_line(flip.shadow_reasoning)}")


def _show_rate(result: judgelib.Comparison) -> None:
    flips = result.to_pass + result.to_fail
    rows, is_all = result.rated_rows, result.rated_rows == result.rows
    judged = "judged" if is_all else "found applicable"
    say(
        f"  {flips:,} of the {rows:,} rows that both {judged} flipped "
        f"({flips / rows:.1%}): {result.to_pass:,} to pass, {result.to_fail:,} to fail."
    )
    raw = "Raw rate" if is_all else "Raw rate of those rows"
    for name, shift in (raw, result.raw), ("Corrected rate", result.corrected):
        if shift:
            _say_shift(name, shift)
        else:
            say(f"  {name}: one of the judges has no calibration that gives an estimate.")
    if shift := result.corrected:
        say(_AGREE if shift.ci_low <= 0 <= shift.ci_high else _DISAGREE)


def _show_labels(result: judgelib.Comparison, moves: dict[str, dict[str, int]]) -> None:
    counts = Counter({f"{a} to {b}": n for a, own in moves.items() for b, n in own.items()})
    ways = ", ".join(f"{n:,} from {way}" for way, n in counts.most_common(_MOVES_SHOWN))
    changed = f"{counts.total():,} of the {result.rows:,} rows that both judged changed label"
    say(f"  {changed}{ways and f': {ways}'}{', and more' * (len(counts) > _MOVES_SHOWN)}.")
    if result.mean:
        _say_shift("Corrected mean", result.mean)
    for label, shift in result.shares.items():
        _say_shift(f"Corrected share of {label}", shift)
    if not result.shares:
        say("  Corrected shares: one of the judges has no calibration that gives an estimate.")


def _say_shift(name: str, shift: Shift) -> None:
    moved = f"{shift.shift:+.3f} [{shift.ci_low:+.3f}, {shift.ci_high:+.3f}]"
    say(f"  {name}: {rate(shift.current)} -> {rate(shift.shadow)}, a shift of {moved}")


def _line(text: str | None) -> str:
    line = " ".join((text or "-").split())
    return line if len(line) <= 300 else f"{line[:297]}..."
