"""`judgelib labels`: human labels in, out and in review."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import judgelib
from judgelib.cli.shared import DAY, config_argument, emit, json_option, rate, say, say_table

if TYPE_CHECKING:
    from judgelib.labelling.progress import AuditProgress

_IDS_SHOWN = 20
_criterion_option = click.option("--criterion", help="Only this criterion.")
_force_option = click.option(
    "--force", "overwrite", is_flag=True, help="Replace the file if it exists."
)


@click.group()
def labels() -> None:
    """Draw, import, review and export human labels."""


@labels.command("import")
@config_argument
@click.argument("file", type=click.Path(path_type=Path))
@_criterion_option
@click.option("--id-column", help="The column of ids, if it is not logs.id or id.")
@click.option("--label-column", help="The column of labels, if it is not label.")
@click.option("--annotator-columns", default="", help="One column for each annotator, as a,b,c.")
@click.option("--annotator", help="Who gave the labels, where the file does not say.")
@click.option(
    "--random", is_flag=True, help="The file is a simple random sample of its days' traffic."
)
@click.option(
    "--split",
    type=click.Choice(["train", "dev", "test"]),
    help="Put all of the file in this split.",
)
@json_option
def import_(config: judgelib.Config, file: Path, annotator_columns: str, **options: Any) -> None:
    """Store a file's labels, and assign splits.

    FILE is CSV, TSV, xlsx, JSON, JSONL or Parquet, or an export from Potato or Label Studio.
    """
    columns = [name.strip() for name in annotator_columns.split(",") if name.strip()]
    emit(
        judgelib.import_labels(config, file, annotator_columns=columns, **options),
        partial(_show_import, config),
    )


@labels.command()
@config_argument
@json_option
def status(config: judgelib.Config) -> None:
    """Show counts, draws, agreement, ties and what is missing."""
    emit(judgelib.label_status(config), _show_status)


@labels.command()
@config_argument
@click.argument("file", type=click.Path(path_type=Path))
@_criterion_option
@click.option("--ties", "ties_only", is_flag=True, help="Only the items whose vote is tied.")
@_force_option
@json_option
def export(config: judgelib.Config, file: Path, **options: Any) -> None:
    """Write the labels as a CSV file that imports back unchanged."""
    rows = judgelib.export_labels(config, file, **options)
    emit({"rows": rows, "path": str(file)}, lambda _: say(f"{rows:,} labels in {file}."))


@labels.command()
@config_argument
@click.option("--date", "day", type=DAY, help="One published day.")
@click.option("--from", "first", type=DAY, help="The first day of a period.")
@click.option("--to", "last", type=DAY, help="Its last day.")
@click.option("--size", default=100, show_default=True, help="How many rows to label.")
@click.option(
    "--for",
    "purpose",
    type=click.Choice(["test", "dev"]),
    default="test",
    show_default=True,
    help="Held out to measure the judge, or for aligning it.",
)
@click.option("--column", help="Draw for `compare`: mostly from two values of this column.")
@click.option("--a", help="Its value for A.")
@click.option("--b", help="Its value for B.")
@click.option("--where", metavar="SQL", help="The comparison's filter.")
@click.option("--out", type=click.Path(path_type=Path), help="[default: audit-CRITERION-DATES.csv]")
@_criterion_option
@_force_option
@json_option
def sample(
    config: judgelib.Config,
    day: date | None,
    first: date | None,
    last: date | None,
    out: Path | None,
    purpose: str,
    **options: Any,
) -> None:
    """Draw rows to label, as a blind sheet to fill in.

    With no dates, it draws from the newest seven published days.
    """
    if bool(first) != bool(last) or (day and first):
        raise click.UsageError("Give --date, or both --from and --to, or none of them.")
    aim = {name: options.pop(name) for name in ("column", "a", "b", "where")}
    if all(value is None for value in aim.values()):
        sheet = judgelib.sample_audit(
            config, day or first, out, last=last, purpose=purpose, **options
        )
    elif None in (aim["column"], aim["a"], aim["b"]):
        raise click.UsageError(
            "A draw for a comparison, which --where may narrow, needs --column, --a and --b. "
            "Give none of the four to draw from all the traffic."
        )
    elif purpose != "test":
        raise click.UsageError("A draw for a comparison is held out. Remove --for.")
    else:
        sheet = judgelib.sample_comparison(config, day or first, last, out, **aim, **options)
    emit(sheet, _show_sample)


@labels.command()
@config_argument
@click.option("--before", type=DAY, required=True, help="The first day whose labels still count.")
@_criterion_option
@json_option
def retire(config: judgelib.Config, before: date, criterion: str | None) -> None:
    """Take older held-out labels out of the calibration.

    They stay stored, and an earlier date brings them back.
    """
    emit(judgelib.retire_labels(config, before, criterion=criterion), _show_retired)


@labels.command()
@config_argument
@_criterion_option
@json_option
def examples(config: judgelib.Config, criterion: str | None) -> None:
    """Choose the few-shot examples again, from the train split."""
    emit(judgelib.refresh_examples(config, criterion), _show_examples)


def _show_import(config: judgelib.Config, result: judgelib.Imported) -> None:
    others = f"{result.replaced:,} replaced, {result.unchanged:,} unchanged"
    say(f"{result.added:,} labels added, {others}.")
    if result.blank_rows:
        say(f"{result.blank_rows:,} rows had no label.")
    for name, gained in result.splits.items():
        if any(gained.values()):
            say(f"New items for {name}: {', '.join(f'{n:,} {s}' for s, n in gained.items())}.")
    for draw in result.draws:
        say(_describe(draw))
    for warning in result.warnings:
        say(f"Warning: {warning}")
    if days := result.audit_days:
        period = f"backfill CONFIG --from {days[0]} --to {days[-1]}"
        command = period if len(days) > 1 else f"run CONFIG --date {days[0]}"
        first = "`judgelib calibrate CONFIG`, then " * any(d.is_declared for d in result.draws)
        cost = "Days that are already judged need no calls."
        if config.sample == "auto":
            cost = "With the first labels, `sample: auto` judges more rows; `plan` says how many."
        say(f"Next: {first}`judgelib {command}`. {cost}")
    elif any(gained["dev"] for gained in result.splits.values()):
        say("Next: `judgelib align CONFIG`.")
    elif any(gained["test"] for gained in result.splits.values()):
        say("Next: `judgelib calibrate CONFIG`.")


def _describe(draw: AuditProgress) -> str:
    kind = "Random sample" if draw.is_declared else f"Draw for {draw.purpose}"
    kind = "Drawn stream" if draw.is_stream else kind
    counts = {"unknown": draw.unknown, "waiting": draw.waiting, "retired": draw.retired}
    others = "".join(f", {n:,} {what}" for what, n in counts.items() if n)
    return f"{kind}, {draw.period}: {draw.labelled:,} of {draw.size:,} labelled{others}."


def _show_status(statuses: dict[str, judgelib.LabelStatus]) -> None:
    for name, state in statuses.items():
        say(name)
        for draw in state.audits:
            say(_describe(draw))
        rows = [(split, *n.values(), sum(n.values())) for split, n in state.counts.items()]
        if not state.audits or any(row[-1] for row in rows):
            say_table(["split", *state.counts["train"], "all"], rows)
        if state.retired_before:
            say(f"Retired: {state.retired:,} labels of rows before {state.retired_before}.")
        if state.pairs:
            alpha = f"Krippendorff's {state.alpha_kind} alpha {rate(state.alpha)}"
            say(f"\n{len(state.annotators)} annotators, {alpha}")
            pairs = [
                (f"{p.first} and {p.second}", p.n, rate(p.kappa), p.interpretation or "")
                for p in state.pairs
            ]
            say_table(["pair", "items", f"{state.kappa_kind} kappa", ""], pairs)
        if state.saw_others:
            say(
                f"Votes given in sight of others', and left out of agreement: {state.saw_others:,}."
            )
        lists = {
            "Tied": state.ties,
            "Ruled": [f"{r.id} ({r.label}, by {r.annotator})" for r in state.rulings],
            "Left out": state.left_out,
            "Examples": state.examples,
        }
        for title, ids in lists.items():
            if ids:
                more = ", ... (--json lists all)" if len(ids) > _IDS_SHOWN else ""
                say(f"{title}: {', '.join(ids[:_IDS_SHOWN])}{more}")
        for warning in state.warnings:
            say(f"Warning: {warning}")


def _show_sample(sheet: judgelib.AuditSheet) -> None:
    from judgelib.labelling.drawing.candidates import describe_passed_over
    from judgelib.labels.records import span

    say(f"{sheet.rows:,} rows of {span(sheet.day, sheet.last)} are in {sheet.path}.")
    if not sheet.is_new:
        say("They are what is left of an unfinished draw. Another --size makes a new one.")
    if sheet.repeats:
        say(f"{sheet.repeats:,} more were drawn, and take the label of a row with the same text.")
    if sheet.passed_over:
        say(f"Passed over: {describe_passed_over(sheet.passed_over)}.")
    if sheet.rows:
        say("Label them from the top, and stop at any row. Then:")
        say(f"judgelib labels import CONFIG {sheet.path}")
        say("Or label them in `judgelib serve`, which needs no import.")


def _show_retired(found: dict[str, judgelib.Retired]) -> None:
    for name, labels in found.items():
        say(
            f"{name}: {labels.retired:,} labels of rows before {labels.before} are retired, "
            f"and {labels.remaining:,} remain."
        )
    say("The next `judgelib run` or `backfill` corrects the published days from then on.")


def _show_examples(chosen: dict[str, list[str]]) -> None:
    for name, ids in chosen.items():
        say(f"{name}: {', '.join(ids)}")
    say("Other examples make a new judge version. If these changed, calibrate before the next run.")
