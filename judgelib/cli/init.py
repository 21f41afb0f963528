import shlex
from datetime import date

import click

import judgelib
from judgelib.cli.shared import DAY, emit, json_option, say


@click.command()
@click.argument("logs")
@click.option("--out", "-o", default="judgelib.yaml", show_default=True, help="The file to write.")
@click.option("--model", help="The judge model. [default: llama3.2 on a local Ollama]")
@click.option("--base-url", help="Its OpenAI-compatible route. [default with --model: OpenAI's]")
@click.option("--date", "day", type=DAY, help="The day for all rows of a fixed data set.")
@json_option
def init(logs: str, out: str, model: str | None, base_url: str | None, day: date | None) -> None:
    """Write a commented config from the logs' own schema."""

    def show(found: judgelib.Proposal) -> None:
        config, when = shlex.quote(out), f"--date {found.latest_day}"
        say(f"Wrote {out}.")
        if found.source:
            say(f"Recognised {found.source}. The judge reads each trace as one transcript.")
        say(f"  id        {found.id}\n  time      {found.time}")
        say(f"  segments  {', '.join(found.segments) or '-'}\n  cluster   {found.cluster or '-'}")
        say(f"  text      {', '.join(found.text)}")
        filters = list(filter(None, [found.where, (found.group or {}).get("where")]))
        for sql in filters:
            say(f"  where     {sql}")
        if len(found.environments) > 1:
            say(f"The logs hold several environments: {', '.join(found.environments[:10])}.")
            say("  The overall rate is of all those that `where` does not leave out.")
        say("Check those, write your rubric in it, and then:")
        say(f"  judgelib plan {config} {when}")
        say(f"  judgelib run {config} {when} --uncalibrated  # raw rates only, so it exits 4")
        say(f"  judgelib labels sample {config} --out sheet.csv")
        say(f"  judgelib labels import {config} sheet.csv  # once you have filled in `label`")
        say(f"  judgelib run {config} {when}")

    emit(judgelib.init(logs, out, base_url=base_url, model=model, day=day), show)
