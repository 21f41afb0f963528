"""`judgelib forget`: erasing some rows from the store."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

import judgelib
from judgelib.cli.shared import agrees, config_argument, emit, json_option, say, say_table
from judgelib.errors import InputError

_IDS_SHOWN = 10


@click.command()
@config_argument
@click.option(
    "--ids",
    "path",
    type=click.Path(path_type=Path),
    required=True,
    help="A file with one id on each line, or a table with a column of ids.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be erased, and erase nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before erasing.")
@json_option
def forget(config: judgelib.Config, path: Path, dry_run: bool, yes: bool) -> None:
    """Erase some rows' text, replies and labels from the store."""

    def confirm(plan: judgelib.Forgetting) -> None:
        with redirect_stdout(sys.stderr):  # with the question
            _show(plan)
        if not agrees("Forget these rows for good?"):
            raise InputError("Nothing was erased. Pass --yes to go on.")

    result = judgelib.forget(config, path, dry_run=dry_run, confirm=None if yes else confirm)
    emit(result, _show, needs_attention=bool(result.gaps))


def _show(result: judgelib.Forgetting) -> None:
    missing = result.not_found
    say(f"Found {result.found:,} of {result.found + len(missing):,} ids.")
    if missing:
        shown = ", ".join(repr(id_[:80]) for id_ in missing[:_IDS_SHOWN])
        more = ", and more, which --json lists" if missing[_IDS_SHOWN:] else ""
        say(f"In neither the logs nor the store: {shown}{more}.")
    if result.erased:
        say("Would erase:" if result.is_dry_run else "Erased:")
        rows = [(e.folder, e.what, f"{e.count:,}", f"{e.files:,}") for e in result.erased]
        say_table(["folder", "what", "count", "files"], rows, left=2)
    else:
        say("The store holds nothing to erase.")
    for version in result.quoting_versions:
        say(
            f"Judge {version} had one of the rows as an example, and may have quoted it. It loses "
            "its reasoning about every row, and keeps its labels."
        )
    for name, reason in result.to_calibrate.items():
        say(f"{name!r} needs `judgelib calibrate CONFIG`: {reason}.")
    for gap in result.gaps:
        say(gap)
