"""`judgelib report` and `explain`: what is published."""

from datetime import date
from textwrap import indent
from typing import Any

import click

import judgelib
from judgelib.cli.basis import labels_used
from judgelib.cli.shared import DAY, config_argument, emit, interval, json_option, rate, say
from judgelib.errors import InputError

_MOST_FILES = 10
_PASSED = {
    "inputs": "the stored counts, judge and labels are unchanged",
    "figures": "recomputed to the same bits",
    "verdicts": "the row-level verdicts add up to the counts",
}
_MEASURES = {"mean": "Mean", "not_applicable": "Not applicable"}


@click.command()
@config_argument
@click.option(
    "--out",
    type=click.Path(dir_okay=False),
    default="report.html",
    show_default=True,
    help="The file to write.",
)
@click.option("--from", "first", type=DAY, help="[default: a year before the last day]")
@click.option("--to", "last", type=DAY, help="[default: the newest published day]")
@json_option
def report(config: judgelib.Config, out: str, first: date | None, last: date | None) -> None:
    """Write the trends as one self-contained HTML page."""
    path = judgelib.write_report(config, out, first, last)
    emit({"path": str(path)}, lambda _: say(f"Wrote {path}."))


@click.command()
@config_argument
@click.option("--date", "day", type=DAY, required=True, help="The published day.")
@click.option("--criterion", help="[default: all that are published]")
@click.option("--publication", metavar="ID", help="A superseded publication, or its id's start.")
@json_option
def explain(
    config: judgelib.Config, day: date, criterion: str | None, publication: str | None
) -> None:
    """Trace a published figure to its sources, and recompute it."""
    results = judgelib.explain(config, day, criterion, publication)
    emit(results, _show_all)
    if failed := [result.criterion for result in results if not result.is_verified]:
        raise InputError(
            f"The store no longer bears out the figures of {failed[0]!r} on {day}. Restore the "
            "files named above from a backup."
        )


def _show_all(results: list[judgelib.Explanation]) -> None:
    for number, result in enumerate(results):
        if number:
            say()
        _show(result)


def _figure(row: dict[str, Any], raw: float | None) -> str:
    limits = interval(row["ci_low"], row["ci_high"])
    return f"{rate(row['estimate'])} {limits}, raw {rate(raw)}, {row['status']}"


def _show(e: judgelib.Explanation) -> None:
    def line(name: str, text: object) -> None:
        say(f"  {name:<12} {text}")

    row, judge = e.overall, e.judge or {}
    has_rate = row["n_passed"] is not None
    say(f"{e.date} {e.criterion}:{f' {_figure(row, row["raw_rate"])}' if has_rate else ''}")
    for own in e.classes:
        name = f"Share of {own['label']}" if own["measure"] == "share" else own["measure"]
        line(_MEASURES.get(name, name), _figure(own, own["raw"]))
    line("Publication", f"{e.publication_id} ({'current' if e.is_current else 'superseded'})")
    for other in e.other_publications:
        line("Current" if other == e.current_publication else "Superseded", other)
    line("Run", f"{e.run_id}, {e.computed_at:%Y-%m-%d %H:%M} UTC, judgelib {e.code_version}")
    line("Logs", e.logs_path)
    for file in e.input_files[:_MOST_FILES]:
        line("", f"{file['path']} ({file['size']:,} bytes, tag {file['tag']})")
    if len(e.input_files) > _MOST_FILES:
        line("", f"and {len(e.input_files) - _MOST_FILES:,} more, which --json lists")
    counts = {kind: row[f"n_{kind}"] for kind in ("rows", "judged", "passed", "unjudged")}
    line("Rows", ", ".join(f"{n:,} {kind}" for kind, n in counts.items() if n is not None))
    line("Verdicts", e.verdicts_file)
    model = f"model {judge.get('model')}, params {judge.get('params')}"
    line("Judge", f"{e.judge_version}, {judge.get('function') or model}")
    line("Replies name", ", ".join(e.reply_models) or "-")
    if e.labels:
        line("Labels", f"{e.calibration_id}: {labels_used(e.labels)}")
    for name, cells in ("Imported", e.test), ("Drawn", e.audit):
        if has_rate and cells and any(cells.values()):
            line(name, ", ".join(f"{cell} {n}" for cell, n in cells.items()))
    method = next((own["method"] for own in (row, *e.classes) if own["method"]), "-")
    line("Interval", f"{method}, level {row['confidence']}, seed {e.seed}")
    for name, key in ("Prompt", "prefix"), ("Input", "input"):
        say(f"  {name}\n{indent(judge.get(key, '-'), '    | ', lambda _: True)}")
    for check in e.checks:
        for problem in check.problems:
            line("FAILED", problem)
        if e.is_outdated and check.name == "figures":
            made = f"Made by judgelib {e.code_version}. This release gives other figures"
            line("Outdated", f"{made}: a backfill republishes them with no calls.")
        elif not check.problems:
            line("Checked", _PASSED[check.name])
