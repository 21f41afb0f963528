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
            say(f"--- {entry.criterion} ({entry.judge_version}), system message ---")
            say(entry.system_prompt)
            say("--- user message ---")
            say(entry.user_prompt or "(no row on these days has anything to judge)")
            say()
        rows = [[c.criterion, *(f"{getattr(c, n):,}" for n in _COUNTS)] for c in result.criteria]
        say_table(["criterion", *(name.replace("_", " ") for name in _COUNTS)], rows)
        say(plan_summary(result))
        for entry in result.criteria:
            say(f"{entry.criterion}:{'' if entry.is_calibrated else _NOT_CALIBRATED}")
            say_advice(entry.advice, config, entry.criterion)

    emit(judgelib.plan(config, first, last), show)


def plan_summary(result: judgelib.Plan) -> str:
    cost = "unknown (set endpoint.price)" if result.usd is None else f"about ${result.usd:,.2f}"
    time = "unknown" if result.seconds is None else f"about {timedelta(0, round(result.seconds))}"
    warning = "" if result.fits_budget else " That is over the budget, so the run would stop early."
    days = "1 day" if result.days == 1 else f"{result.days} days"
    return f"{days}, {result.calls:,} calls. Cost: {cost}. Time: {time}.{warning}"
