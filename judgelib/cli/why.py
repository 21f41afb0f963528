"""`judgelib why`: what explains a day's change."""

import re
import shlex
from datetime import date

import click

import judgelib
from judgelib.cli.shared import DAY, emit, json_option, say

_EXAMPLE_CHARACTERS = 200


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
    for number, answer in enumerate(found):
        failures = ["judgelib", "failures", path, "--date", str(answer.date)]
        failures += ["--criterion", answer.criterion] * (len(config.criteria) > 1)
        has_passing = bool(config.criteria[answer.criterion].passing)
        say("\n" * bool(number) + _headline(answer, has_passing=has_passing))
        for place, cause in enumerate(answer.causes, 1):
            say(f"\n{place}. {_names(cause)}: {_points(cause.contribution)} points of the change")
            say(f"   {_figures(cause, 'rate' if has_passing else 'share of those labels')}")
            if cause.where:
                say(f"   {_command([*failures, '--where', cause.where])}")
        for theme in (theme for theme in answer.themes if theme.grew):
            _show_theme(theme)
            say(f"   {_command([*failures, '--theme', theme.id])}")
        say()
        if answer.themes and not answer.themes[0].grew:
            say("No theme of the judge's reasoning grew.")
        for note in answer.notes:
            say(note)
        if answer.columns:
            say(f"Searched: {', '.join(answer.columns)}.")


def _headline(answer: judgelib.Why, *, has_passing: bool) -> str:
    title = f"{answer.criterion} on {answer.date}"
    if answer.change is None:
        return title
    what = "pass rate" if has_passing else f"share of {', '.join(answer.labels)}"
    days = "day" if len(answer.baseline) == 1 else f"{len(answer.baseline)} days"
    return (
        f"{title}: the {'corrected' if answer.is_corrected else 'raw'} {what} changed by "
        f"{_with_interval(answer.change, answer.ci_low, answer.ci_high)} against the {days} before."
    )


def _names(cause: judgelib.Cause) -> str:
    first, *others = (f"{own.column} {own.value!r}" for own in (cause, *cause.same_rows))
    return f"{first} (the same rows as {', '.join(others)})" if others else first


def _figures(cause: judgelib.Cause, what: str) -> str:
    before, after = _percent(cause.share_before), _percent(cause.share_after)
    difference = _with_interval(cause.difference, cause.ci_low, cause.ci_high)
    if cause.kind == "rate":
        return (
            f"rate: it went from {_percent(cause.rate_before)} to "
            f"{_percent(cause.rate_after)}, {difference}, in {after} of the traffic (was {before})."
        )
    others = "it replaced" if cause.share_after > cause.share_before else "replaced it"
    return (
        f"mix: it went from {before} to {after} of the traffic. Its {what} differs by "
        f"{difference} from what {others}."
    )


def _show_theme(theme: judgelib.Theme) -> None:
    about = "about " * theme.is_estimate
    say(f"\nA theme that grew: {_one_line(theme.name)}")
    say(
        f"   {about}{theme.n_rows:,} rows, {_percent(theme.share)} of the traffic "
        f"(was {_percent(theme.share_before)})."
    )
    for example in theme.examples:
        say(f"   - {_one_line(f'{example.id}: {example.reasoning}')}")


def _one_line(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _EXAMPLE_CHARACTERS else f"{text[:_EXAMPLE_CHARACTERS]}…"


def _command(words: list[str]) -> str:
    """For a shell. SQL reads better in double quotes, where those are safe."""
    quoted = (
        f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word)
        for word in words
    )
    return f"{' '.join(quoted)} --out failures.csv"


def _percent(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.1%}"


def _points(value: float) -> str:
    return f"{100 * value:+.1f}"


def _with_interval(value: float | None, low: float | None, high: float | None) -> str:
    if value is None or low is None or high is None:
        return "an unknown amount"
    return f"{_points(value)} points ({_points(low)} to {_points(high)})"
