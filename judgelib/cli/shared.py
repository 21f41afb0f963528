"""What the commands have in common: arguments, and how results are printed."""

import re
from collections.abc import Callable, Iterable, Sequence

import click

import judgelib
from judgelib.dates import parse_day
from judgelib.errors import NEEDS_ATTENTION

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_OBSTACLES = {
    "rows": "a day has too few judged rows",
    "unjudged": "too many rows get no verdict",
    "judge": "the judge is too near chance. Improve it with `judgelib align CONFIG`",
    "labels": "it would take too many labels",
}


DAY = click.types.FuncParamType(parse_day)
DAY.name = "YYYY-MM-DD"
config_argument = click.argument("config", callback=lambda _, __, path: judgelib.load_config(path))
json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, as_json: context.meta.update(as_json=as_json),
    help="Print the result as JSON.",
)


def emit[T](result: T, show: Callable[[T], None], *, needs_attention: bool = False) -> None:
    """Print a command's result: as JSON under `json_option`, or else with `show`."""
    if click.get_current_context().meta["as_json"]:
        import msgspec

        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    else:
        show(result)
    if needs_attention:
        raise SystemExit(NEEDS_ATTENTION)


def agrees(question: str) -> bool:
    """With nobody there to answer, no."""
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        return False


def printable(text: object) -> str:
    """Users' text must not move the cursor or retitle the window."""
    return _CONTROL.sub("\ufffd", str(text))


def say(text: object = "") -> None:
    click.echo(printable(text))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Aligned columns: the first `left` of them to the left, and figures to the right."""
    lines = [header, *([" ".join(printable(cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if number < left else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        click.echo(click.style("  ".join(cells).rstrip(), bold=line is header or None))


def say_confusion(confusion: dict[str, dict[str, int]]) -> None:
    rows = [(human, *counts.values()) for human, counts in confusion.items()]
    say_table(["human \\ judge", *confusion], rows)


def rate(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def interval(low: float | None, high: float | None) -> str:
    return "-" if low is None else f"[{rate(low)}, {rate(high)}]"


def say_advice(advice: judgelib.Advice | None, config: judgelib.Config, name: str) -> None:
    if advice is None:
        return
    target = config.statistics.target_width
    criterion = f" --criterion {name}" if len(config.criteria) > 1 else ""

    def say_draw(width: float, size: int) -> None:
        command = f"judgelib labels sample CONFIG --size {size}{criterion}"
        say(f"  For a width of {width:g}, label {size:,} drawn rows: `{command}`")

    if advice.share_of:
        say(f"  This advice is for the share labelled {' or '.join(advice.share_of)}.")
    if advice.is_guess:
        say("  No label has measured the judge on such traffic, so this is a guess.")
    elif advice.width == 1:
        say("  These labels give no interval yet.")
    else:
        say(
            f"  Expect an interval {advice.width:.3f} wide: {advice.label_share:.0%} of that comes "
            f"from the labels, {advice.row_share:.0%} from the rows."
        )
    if advice.more_drawn_labels:
        say_draw(target, advice.more_drawn_labels)
    if advice.obstacle:
        say(f"  Drawing labels is unlikely to reach {target:g}: {_OBSTACLES[advice.obstacle]}.")
    if advice.reachable_width and advice.reachable_drawn_labels:
        say_draw(advice.reachable_width, advice.reachable_drawn_labels)
    elif advice.reachable_width:
        say(f"  More labels would give little better than {advice.reachable_width:.3f}.")
    if advice.more_pass_labels or advice.more_fail_labels:
        say(
            f"  Or, for {target:g}, read rows at random until you have "
            f"{advice.more_pass_labels:,} more passes and {advice.more_fail_labels:,} more fails, "
            "and import those."
        )
