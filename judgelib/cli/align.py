"""`judgelib align`: the judge against the dev labels."""

from collections.abc import Sequence
from functools import partial
from textwrap import indent
from typing import IO, TYPE_CHECKING, Any

import click

import judgelib
from judgelib.cli.shared import (
    config_argument,
    emit,
    interval,
    json_option,
    rate,
    say,
    say_confusion,
    say_table,
)

if TYPE_CHECKING:
    from judgelib.alignment.report_types import DevItem, Ties

_RATINGS = {
    "target": "Both are above the target of 0.90.",
    "minimum": "Both are above the minimum of 0.80; the target is 0.90.",
    "below_minimum": "One or both are not above the minimum of 0.80; the target is 0.90.",
}


@click.command()
@config_argument
@click.option(
    "--max-items",
    "max_per_schema",
    type=click.IntRange(1),
    help="Judge at most this many for each criterion.",
)
@click.option(
    "--from",
    "made_from",
    metavar="VERSION",
    help="Start from this version's rubrics, not the config's, and compare with it.",
)
@click.option(
    "--rubric",
    "files",
    type=(str, click.File(encoding="utf-8-sig")),
    multiple=True,
    metavar="CRITERION FILE",
    help="Try the rubric in this file. The config stays as it is.",
)
@click.option(
    "--show", "version", metavar="VERSION", help="Show an earlier version, with no calls."
)
@click.option(
    "--compare",
    "baseline",
    metavar="VERSION",
    help="Compare with this version, not the one it was made from.",
)
@click.option("--full", is_flag=True, help="Print each trace whole.")
@click.option("--retry-unjudged", is_flag=True, help="Ask again where a reply gave no verdict.")
@json_option
def align(
    config: judgelib.Config,
    version: str | None,
    baseline: str | None,
    files: Sequence[tuple[str, IO[str]]],
    full: bool,
    **options: Any,
) -> None:
    """Judge the dev split, and show where the judge and the labels differ."""
    if version is None:
        try:
            rubrics = {name: file.read() for name, file in files}
        except UnicodeDecodeError:
            raise click.UsageError("A --rubric file is not UTF-8 text. Save it as UTF-8.") from None
        report = judgelib.align(config, rubrics=rubrics, baseline=baseline, **options)
    elif files or any(options.values()):
        raise click.UsageError("--show makes no calls. To run or retry a version, use --from.")
    else:
        report = judgelib.alignment_report(config, version, baseline=baseline)
    is_partial = any(result.is_partial for result in report.per_schema.values())
    emit(report, partial(_show, config, full=full), needs_attention=is_partial and version is None)


def _show(config: judgelib.Config, report: judgelib.AlignmentReport, *, full: bool) -> None:
    from judgelib.alignment.cost import dollars

    # The long lists come first, so that the figures are what stays on screen.
    for name in report.per_schema:
        _show_lists(name, report, full=full)
    say("Versions, on today's dev labels")
    figures = 3 if any(criterion.passing for criterion in config.criteria.values()) else 1
    rows = [
        (
            v.prompt_version
            + " *" * (v.prompt_version == report.prompt_version)
            + " (config)" * (v.prompt_version == report.config.prompt_version),
            ", ".join(v.models),
            f"{v.first_run:%Y-%m-%d %H:%M}",
            *map(rate, (v.mean_kappa, v.mean_tpr, v.mean_tnr)[:figures]),
            dollars(v.usd_per_1000_rows),
        )
        for v in report.prompt_versions
    ]
    names = ("mean kappa", "TPR", "TNR")[:figures]
    say_table(["version", "model", "first run (UTC)", *names, "cost of 1,000 rows"], rows, left=2)
    for name, result in report.per_schema.items():
        say(f"\n{name}")
        has_rates = bool(config.criteria[name].passing)
        if result.n:
            _show_scores(result, has_rates=has_rates)
        if result.ties:
            _show_ties(result.ties, has_rates=has_rates)
        if result.unjudged:
            counts = ", ".join(f"{n} {outcome}" for outcome, n in result.unjudged.items())
            say(f"No verdict: {counts}.")
        if result.n_retriable:
            command = f"judgelib align CONFIG --from {report.prompt_version} --retry-unjudged"
            say(f"To ask again about just those: `{command}`")
        if report.comparison and name in report.comparison.per_schema:
            _show_comparison(name, report.comparison)
        if last := result.last_published:
            say(f"The last published day, {last.date}, was judged by {last.judge_version}.")
        say(f"Next: {result.advice}")
    _show_config(report)


def _show_lists(name: str, report: judgelib.AlignmentReport, *, full: bool) -> None:
    from judgelib.alignment.report_types import KINDS

    result = report.per_schema[name]
    lists: dict[str, Sequence[DevItem]] = {}
    if shift := report.comparison and report.comparison.per_schema.get(name):
        lists = {"fixed": shift.fixed_items, "broken": shift.broken_items}
    for kind, title in KINDS.items():
        lists[title.lower()] = [item for item in result.disagreements if item.kind == kind]
    lists["tied"] = result.ties.items if result.ties else []
    for title, items in lists.items():
        if items:
            say(f"{name}: {title} ({len(items)})")
        for item in items:
            _show_item(item, full=full)


def _show_item(item: DevItem, *, full: bool) -> None:
    from judgelib.alignment.report_types import ChangedItem, JudgedItem

    head, lines = "tied", [item.text if full else item.excerpt]
    if isinstance(item, JudgedItem):
        labels = f"human {item.human_label}, judge {item.judge_label}"
        head = f"{labels}, confidence {rate(item.judge_confidence)}"
        lines.append(f"Judge: {item.reasoning or ''}")
    if isinstance(item, ChangedItem):
        lines.append(f"Before, {item.baseline_label}: {item.baseline_reasoning or ''}")
    lines.append(f"Votes: {', '.join(f'{v.label} ({v.annotator})' for v in item.votes)}")
    lines += [f"Note: {vote.note}" for vote in item.votes if vote.note]
    say(f"{item.instance_id}: {head}")
    say(indent("\n".join([*lines, ""]), "    "))


def _show_scores(result: judgelib.Alignment, *, has_rates: bool) -> None:
    rates = ("TPR", result.tpr, result.tpr_interval), ("TNR", result.tnr, result.tnr_interval)
    for name, value, limits in rates if has_rates else ():
        say(f"{name} {rate(value)} {interval(*limits) if limits else ''}")
    if result.rating:
        say(_RATINGS[result.rating])
    weighted = "" if result.weighted_kappa is None else f", weighted {rate(result.weighted_kappa)}"
    band = result.interpretation or "one label throughout"
    say(f"Kappa {rate(result.kappa)} ({band}){weighted}")
    items = f"{result.n:,} of {result.n_dev:,} dev items"
    say(f"Agreement {rate(result.agreement_rate)} on {items}")
    if (share := result.misjudged_applicability) is not None:
        say(f"On {share:.1%} of the items, the judge errs on whether the question applies.")
    if result.is_weighted:
        say("These figures weight drawn items back to the traffic. The table counts items.")
    say_confusion(result.confusion)


def _show_comparison(name: str, comparison: judgelib.VersionComparison) -> None:
    changes = comparison.per_schema[name]
    say(
        f"Against {comparison.baseline}: {len(changes.fixed)} fixed and {len(changes.broken)} "
        f"broken of {changes.n:,} (p = {changes.p_value:.2g})."
    )
    if diff := comparison.rubric_diffs[name]:
        say(indent(diff, "    "))


def _show_ties(ties: Ties, *, has_rates: bool) -> None:
    say(f"Tied items, which no figure counts: {ties.n:,}. Settle them in `judgelib serve`.")
    ranges = (
        {"TPR": ties.tpr_range, "TNR": ties.tnr_range} if has_rates else {"Kappa": ties.kappa_range}
    )
    for name, ends in ranges.items():
        if ends and ties.n_judged:
            say(f"    {name} would then be {' to '.join(dict.fromkeys(map(rate, ends)))}.")
    if ties.n_judged < ties.n:
        say(f"    Not allowed for, since they have no verdict: {ties.n - ties.n_judged:,}.")


def _show_config(report: judgelib.AlignmentReport) -> None:
    status, adoption = report.config, report.adoption
    if status.problem:
        say(f"\nThe config's judge is not known. {status.problem}")
    if not adoption:
        return
    own = status.prompt_version or "has not run on dev"
    say(f"\nThis is not the config's judge ({own}), which the nightly run uses.")
    for name, keys in adoption.differences.items():
        say(f"What differs for {name}: {', '.join(keys)}.")
    if adoption.replacements:
        say(f"To adopt it, edit {status.file}. The nightly run then needs it calibrated.")
    for each in adoption.replacements:
        say(f"\nAt line {each.line}, replace:\n{each.old}\nwith{':' if each.new else ' nothing.'}")
        say(each.new)
    for note in adoption.notes:
        say(note)
