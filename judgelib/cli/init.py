import shlex

import click

import judgelib
from judgelib.cli.shared import emit, json_option, say


@click.command()
@click.argument("logs")
@click.option("--out", "-o", default="judgelib.yaml", show_default=True, help="The file to write.")
@click.option("--model", help="The judge model. [default: llama3.2 on a local Ollama]")
@click.option("--base-url", help="Its OpenAI-compatible route. [default with --model: OpenAI's]")
@json_option
def init(logs: str, out: str, model: str | None, base_url: str | None) -> None:
    """Write a commented config from the logs' own schema."""

    def show(found: judgelib.Proposal) -> None:
        config, day = shlex.quote(out), f"--date {found.latest_day}"
        say(f"Wrote {out}.")
        say(f"  id        {found.id}\n  time      {found.time}")
        say(f"  segments  {', '.join(found.segments) or '-'}\n  cluster   {found.cluster or '-'}")
        say(f"  text      {', '.join(found.text)}")
        say("Check those, write your rubric in it, and then:")
        say(f"  judgelib plan {config} {day}")
        say(f"  judgelib run {config} {day} --uncalibrated  # raw rates only, so it exits 4")
        say(f"  judgelib labels sample {config} --out sheet.csv")
        say(f"  judgelib labels import {config} sheet.csv  # once you have filled in `label`")
        say(f"  judgelib run {config} {day}")

    emit(judgelib.init(logs, out, base_url=base_url, model=model), show)
