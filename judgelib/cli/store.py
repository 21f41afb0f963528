"""`judgelib store` and `schema`: the store's size, and the layout of its metrics."""

from collections.abc import Sequence
from pathlib import Path

import click

import judgelib
from judgelib.cli.shared import agrees, config_argument, emit, json_option, say, say_table
from judgelib.errors import InputError


@click.command()
@click.option(
    "--dialect",
    type=click.Choice(["bigquery", "snowflake", "athena", "duckdb"], case_sensitive=False),
    required=True,
    help="Whose SQL to write.",
)
@click.option(
    "--table", default="metrics", show_default=True, help="`metrics`, `classes` or `periods`."
)
@json_option
def schema(dialect: str, table: str) -> None:
    """Print the definition of a warehouse table."""
    from judgelib.store.warehouse import columns_of

    sql = judgelib.table_definition(dialect, table)
    columns = [{"name": n, "type": str(kind), "meaning": m} for n, kind, m in columns_of(table)]
    emit({"dialect": dialect, "table": table, "sql": sql, "columns": columns}, lambda _: say(sql))


class _SizeByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and Path(args[0]).is_file() and args[0] not in self.commands:
            args = ["size", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_SizeByDefault)
def store() -> None:
    """See the store's size, and prune old judge versions."""


@store.command()
@config_argument
@json_option
def size(config: judgelib.Config) -> None:
    """Show the store's size by kind of file and judge version."""
    emit(judgelib.store_size(config), _show_usage)


@store.command()
@config_argument
@click.option("--dry-run", is_flag=True, help="Show what would be deleted, and delete nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before deleting paid replies.")
@click.option(
    "--idle-days",
    type=click.IntRange(0, 36_500),
    default=1,
    show_default=True,
    help="Spare a version that was written to within this many days.",
)
@json_option
def prune(config: judgelib.Config, dry_run: bool, yes: bool, idle_days: int) -> None:
    """Delete the cached replies of judge versions that are no longer in use."""

    def confirm(plan: judgelib.Pruning) -> None:
        versions = ", ".join(sorted({usage.version for usage in plan.removed if usage.version}))
        question = f"Delete {_size(plan.bytes)} for good, with the paid replies of {versions}?"
        if not (yes or agrees(question)):
            raise InputError("Nothing was deleted. See --dry-run, and pass --yes to go on.")

    emit(judgelib.prune(config, dry_run=dry_run, idle_days=idle_days, confirm=confirm), _show)


def _show(result: judgelib.Pruning) -> None:
    for version, reason in result.kept.items():
        say(f"Keeping {version}: {reason}.")
    if not result.removed:
        say("There is nothing to prune.")
        return
    say("Would delete:" if result.is_dry_run else "Deleted:")
    _show_usage(result.removed)


def _show_usage(usages: Sequence[judgelib.Usage]) -> None:
    rows = [(u.kind, u.version or "", u.files, u.bytes) for u in usages]
    rows.append(("total", "", sum(u.files for u in usages), sum(u.bytes for u in usages)))
    lines = [(kind, version, f"{files:,}", _size(size)) for kind, version, files, size in rows]
    say_table(["kind", "version", "files", "size"], lines, left=2)


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)
