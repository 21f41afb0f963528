from datetime import date, timedelta

import click

import judgelib
from judgelib.cli.shared import DAY, config_argument, emit, json_option, say, say_advice, say_table

_COUNTS = ("rows", "sampled", "empty", "cached", "calls", "input_tokens", "output_tokens")
_NOT_CALIBRATED = (
    " not calibrated. If it has labels, run `judgelib calibrate CONFIG`. If not, judge a day with "
    "--uncalibrated, and draw some."
)


@click.command()
@config_argument
@click.option(
    "--date", "--from", "first", type=DAY, help="The day, or the first. [default: yesterday]"
)
@click.option("--to", "last", type=DAY, help="The last day of a range.")
@json_option
def plan(config: judgelib.Config, first: date | None, last: date | None) -> None:
    """Show a run's calls, cost and exact prompt. Calls nothing."""

    def show(result: judgelib.Plan) -> None:
        for entry in result.criteria:
            title = f"{entry.criterion} ({entry.judge_version})"
            if entry.function:
                calls = f"{entry.function_calls:,} free calls"
                say(f"--- {title}, text for {entry.function} ({calls}) ---")
            else:
                say(f"--- {title}, system message ---")
                say(entry.system_prompt)
                say("--- user message ---")
            say(entry.user_prompt or "(no row on these days has anything to judge)")
            if entry.redacted is not None:
                found = ", ".join(f"{rule} {count:,}" for rule, count in entry.redacted.items())
                say(f"--- redacted in the rows that are due: {found} ---")
            say()
        rows = [[c.criterion, *(f"{getattr(c, n):,}" for n in _COUNTS)] for c in result.criteria]
        say_table(["criterion", *(name.replace("_", " ") for name in _COUNTS)], rows)
        if len(result.endpoints) > 1:
            rows = [
                [
                    e.model,
                    e.base_url,
                    ", ".join(e.criteria),
                    f"{e.calls:,}",
                    _cost(e.usd),
                    _time(e.seconds),
                ]
                for e in result.endpoints
            ]
            say_table(["model", "endpoint", "criteria", "calls", "cost", "time"], rows, left=3)
        say(plan_summary(result))
        for entry in result.criteria:
            say(f"{entry.criterion}:{'' if entry.is_calibrated else _NOT_CALIBRATED}")
            say_advice(entry.advice, config, entry.criterion)

    emit(judgelib.plan(config, first, last), show)


def _cost(usd: float | None) -> str:
    return "unknown (set endpoint.price)" if usd is None else f"about ${usd:,.2f}"


def _time(seconds: float | None) -> str:
    return "unknown" if seconds is None else f"about {timedelta(0, round(seconds))}"


def plan_summary(result: judgelib.Plan) -> str:
    cost, time = _cost(result.usd), _time(result.seconds)
    warning = "" if result.fits_budget else " That is over the budget, so the run would stop early."
    days = "1 day" if result.days == 1 else f"{result.days} days"
    return f"{days}, {result.calls:,} calls. Cost: {cost}. Time: {time}.{warning}"
