"""`judgelib align`: the judge against the dev labels."""

from functools import partial
from textwrap import indent
from typing import Any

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

_EXCERPT_CHARS = 400
_RATINGS = {
    "target": "Both are above the target of 0.90.",
    "minimum": "Both are above the minimum of 0.80; the target is 0.90.",
    "below_minimum": "Below the minimum of 0.80; the target is 0.90.",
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
    "--show", "version", metavar="VERSION", help="Show an earlier version, with no calls."
)
@click.option(
    "--compare",
    "baseline",
    metavar="VERSION",
    help="Compare with this version, not the one before.",
)
@click.option("--full", is_flag=True, help="Print each trace whole.")
@click.option("--retry-unjudged", is_flag=True, help="Ask again where a reply gave no verdict.")
@json_option
def align(
    config: judgelib.Config, version: str | None, baseline: str | None, full: bool, **options: Any
) -> None:
    """Judge the dev split, and show where the judge and the labels differ."""
    if version is None:
        report = judgelib.align(config, baseline=baseline, **options)
    else:
        report = judgelib.alignment_report(config, version, baseline=baseline)
    is_partial = any(result.is_partial for result in report.per_schema.values())
    emit(report, partial(_show, config, full=full), needs_attention=is_partial and version is None)


def _show(config: judgelib.Config, report: judgelib.AlignmentReport, *, full: bool) -> None:
    from judgelib.alignment.cost import dollars

    # The long lists come first, so that the figures are what stays on screen.
    for name, result in report.per_schema.items():
        _show_disagreements(name, result, full=full)
    say("Versions, on today's dev labels")
    figures = 3 if any(criterion.passing for criterion in config.criteria.values()) else 1
    rows = [
        (
            f"{v.prompt_version}{' *' if v.prompt_version == report.prompt_version else ''}",
            ", ".join(v.models),
            f"{v.first_run:%Y-%m-%d %H:%M}",
            *map(rate, (v.mean_kappa, v.mean_tpr, v.mean_tnr)[:figures]),
            dollars(v.usd_per_1000_rows),
        )
        for v in report.prompt_versions
    ]
    names = ("mean kappa", "TPR", "TNR")[:figures]
    say_table(["version", "model", "first run (UTC)", *names, "1,000 rows"], rows, left=2)
    for name, result in report.per_schema.items():
        say(f"\n{name}")
        if result.n:
            _show_scores(result, has_rates=bool(config.criteria[name].passing))
        if result.unjudged:
            counts = ", ".join(f"{n} {outcome}" for outcome, n in result.unjudged.items())
            say(f"No verdict: {counts}.")
        if report.comparison and name in report.comparison.per_schema:
            _show_comparison(name, report.comparison)
        if result.config_snippet:
            say(f"The config has another rubric. For this one:\n{result.config_snippet}")
        say(f"Next: {result.advice}")


def _show_disagreements(name: str, result: judgelib.Alignment, *, full: bool) -> None:
    from judgelib.alignment.report import KINDS

    for kind, title in KINDS.items():
        found = [item for item in result.disagreements if item.kind == kind]
        if found:
            say(f"{name}: {title.lower()} ({len(found)})")
        for item in found:
            text = item.text
            if not full and len(text) > _EXCERPT_CHARS:
                text = f"{text[: _EXCERPT_CHARS // 2]} [...] {text[-_EXCERPT_CHARS // 2 :]}"
            labels = f"human {item.human_label}, judge {item.judge_label}"
            say(f"{item.instance_id}: {labels}, confidence {rate(item.judge_confidence)}")
            notes = "".join(f"Note: {note}\n" for note in item.notes)
            say(indent(f"{text}\nJudge: {item.reasoning or ''}\n{notes}", "    "))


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
    for title, ids in ("Fixed", changes.fixed), ("Broken", changes.broken):
        if ids:
            say(indent(f"{title}: {', '.join(ids)}", "    "))
    if diff := comparison.rubric_diffs[name]:
        say(indent(diff, "    "))
