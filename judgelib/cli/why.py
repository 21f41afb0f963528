"""`judgelib why`: what explains a day's change."""

import re
import shlex
from datetime import date
from itertools import count
from typing import NamedTuple

import click

import judgelib
from judgelib.cli.shared import DAY, emit, json_option, say

_EXAMPLE_CHARACTERS = 200
_NOTABLE = 0.05  # of a change in the share that is not applicable
_REDACTED = "Its value is redacted. For its rows, give `judgelib failures --where` the real one."
_NO_SQL = "No `judgelib failures --where` that can be shown here gives just these traces."


class _Unit(NamedTuple):
    """How rates, or mean grades, are written."""

    level_format: str
    change_format: str
    factor: int
    word: str

    def level(self, value: float | None) -> str:
        return "unknown" if value is None else format(value, self.level_format)

    def change(self, value: float) -> str:
        return format(self.factor * value, self.change_format)

    def interval(self, value: float | None, low: float | None, high: float | None) -> str:
        if value is None or low is None or high is None:
            return "an unknown amount"
        return f"{self.change(value)}{self.word} ({self.change(low)} to {self.change(high)})"


_POINTS, _GRADES = _Unit(".1%", "+.1f", 100, " points"), _Unit(".2f", "+.2f", 1, "")


@click.command()
@click.argument("config")
@click.option("--date", "day", type=DAY, required=True, help="A published day.")
@click.option("--criterion", help="[default: all]")
@json_option
def why(config: str, day: date, criterion: str | None) -> None:
    """Find the slices and failure modes that explain a day's change, with no calls."""
    loaded = judgelib.load_config(config)
    found = judgelib.why(loaded, day, criterion=criterion)
    needs_attention = any(answer.needs_attention for answer in found)
    emit(found, lambda _: show_why(found, loaded, config), needs_attention=needs_attention)


def show_why(found: list[judgelib.Why], config: judgelib.Config, path: str) -> None:
    """`path` is the config's, for the commands that are suggested."""
    files = (f"failures-{number}.csv" for number in count(1))
    for number, answer in enumerate(found):
        failures = ["judgelib", "failures", path, "--date", str(answer.date)]
        failures += ["--criterion", answer.criterion] * (len(config.criteria) > 1)
        what = "pass rate" if config.criteria[answer.criterion].passing else None
        what = what or ("mean" if answer.is_mean else f"share of {', '.join(answer.labels)}")
        unit = _GRADES if answer.is_mean else _POINTS
        say("\n" * bool(number) + _headline(answer, what, unit))
        for place, cause in enumerate(answer.causes, 1):
            size = unit.change(cause.contribution) + unit.word
            say(f"\n{place}. {_names(cause)}: {size} of the change")
            say(f"   {_figures(cause, what, unit)}")
            before, after = cause.not_applicable_before, cause.not_applicable_after
            if cause.share_before and cause.share_after and abs(after - before) >= _NOTABLE:
                say(f"   {after:.1%} of its rows are not applicable (was {before:.1%}).")
            if cause.where:
                say(f"   {_command([*failures, '--where', cause.where, '--out', next(files)])}")
            else:
                say(f"   {_NO_SQL if config.logs.group else _REDACTED}")
        for theme in (theme for theme in answer.themes if theme.grew):
            _show_theme(theme, config.criteria[answer.criterion].not_applicable)
            say(f"   {_command([*failures, '--theme', theme.id, '--out', next(files)])}")
        say()
        if answer.themes and not answer.themes[0].grew:
            say("No theme of the judge's reasoning grew.")
        for note in answer.notes:
            say(note)
        if answer.columns:
            say(f"Searched: {', '.join(answer.columns)}.")


def _headline(answer: judgelib.Why, what: str, unit: _Unit) -> str:
    title = f"{answer.criterion} on {answer.date}"
    if answer.change is None:
        return title
    days = "day" if len(answer.baseline) == 1 else f"{len(answer.baseline)} days"
    return (
        f"{title}: the {'corrected' if answer.is_corrected else 'raw'} {what} changed by "
        f"{unit.interval(answer.change, answer.ci_low, answer.ci_high)} against the {days} before."
    )


def _names(cause: judgelib.Cause) -> str:
    others = ", ".join(map(str, cause.same_rows))
    return f"{cause} (the same rows as {others})" if others else str(cause)


def _figures(cause: judgelib.Cause, what: str, unit: _Unit) -> str:
    before, after = _POINTS.level(cause.share_before), _POINTS.level(cause.share_after)
    is_partial = cause.not_applicable_before or cause.not_applicable_after
    traffic = "the applicable traffic" if is_partial else "the traffic"
    difference = unit.interval(cause.difference, cause.ci_low, cause.ci_high)
    if cause.kind == "rate":
        return (
            f"rate: it went from {unit.level(cause.rate_before)} to "
            f"{unit.level(cause.rate_after)}, {difference}, in {after} of {traffic} (was {before})."
        )
    if cause.kind == "new":
        return (
            f"new: {cause.column} was not logged before. This is {after} of {traffic}, and its "
            f"{what} differs by {difference} from that of the days before."
        )
    others = "it replaced" if cause.share_after > cause.share_before else "replaced it"
    return (
        f"mix: it went from {before} to {after} of {traffic}. Its {what} differs by "
        f"{difference} from what {others}."
    )


def _show_theme(theme: judgelib.Theme, not_applicable: list[str]) -> None:
    from judgelib.questions.check.summary import shortened  # It imports the statistics.

    about, applicable = "about " * theme.is_estimate, "applicable " * bool(not_applicable)
    say(f"\nA theme that grew: {shortened(theme.name, _EXAMPLE_CHARACTERS)}")
    say(
        f"   {about}{theme.n_rows:,} rows, {theme.share:.1%} of the {applicable}traffic "
        f"(was {_POINTS.level(theme.share_before)})."
    )
    for example in theme.examples:
        say(f"   - {shortened(f'{example.id}: {example.reasoning}', _EXAMPLE_CHARACTERS)}")


def _command(words: list[str]) -> str:
    """For a shell. SQL reads better in double quotes, where those are safe."""
    quoted = (
        f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word)
        for word in words
    )
    return " ".join(quoted)
