"""Some checks as Markdown, for a pull request. Users' text is only ever in a code span."""

import re
from collections.abc import Iterator, Sequence

from judgelib.questions.check.pairing import MISSING
from judgelib.questions.check.results import Check, CheckFigure, overall_result

MOST_BYTES = 60_000  # GitHub takes 65,536 characters in a comment
_ROWS_SHOWN, _IDS_SHOWN = 20, 5
_ID_CHARS, _TEXT_CHARS = 80, 240
_CUT = "\n\nThe rest is left out, for its size. `--json` has it."
_UNSEEN = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
HEADER = "Criterion", "Result", "Figure", "Estimate", "Interval", "Bar", "Raw", "Status"


def as_markdown(checks: Sequence[Check]) -> str:
    lines = [f"## Check {overall_result([check.result for check in checks])}", ""]
    rows = (row for check in checks for row in table_rows(check, code(check.criterion)))
    lines += (f"| {' | '.join(row)} |" for row in (HEADER, ["---"] * len(HEADER), *rows))
    for check in checks:
        lines += _section(check, max(3, _ROWS_SHOWN // len(checks)))
    text = "\n".join(lines).encode()
    if len(text) > MOST_BYTES:  # at the end of a line, so that no code span is left open
        text = text[: text.rindex(b"\n", 0, MOST_BYTES - len(_CUT))] + _CUT.encode()
    return text.decode() + "\n"


def table_rows(check: Check, name: str) -> Iterator[list[str]]:
    bar = None if check.max_drop is None else -check.max_drop
    yield [name, check.result, check.measure, *_cells(check.candidate, check.min)]
    if check.baseline and check.change:
        yield ["", "", "baseline", *_cells(check.baseline, None)]
        yield ["", "", "change", *_cells(check.change, bar, "+")]
    if check.not_applicable:
        yield ["", "", "n/a share", *_cells(check.not_applicable, None)]


def sentences(check: Check) -> Iterator[str]:
    """What there is to say beside the table, with any text of the user's in code spans."""
    yield check.reason
    yield f"{check.n_judged:,} of {check.n_rows:,} rows have a verdict."
    if check.baseline:
        by = code(check.paired_by) if check.paired_by else "position, since neither file has ids"
        yield (
            f"Of {check.n_pairs:,} rows paired by {by}, {check.n_broken:,} broke and "
            f"{check.n_fixed:,} were fixed."
        )
        missing = check.outcomes.get(MISSING, 0)
        yield from _only("baseline", missing, check.only_in_baseline)
        yield from _only(
            "candidate", check.n_rows - check.n_pairs - missing, check.only_in_candidate
        )
    yield from check.notes


def shortened(text: str, most: int = _TEXT_CHARS) -> str:
    """One line. Both ends stay, since an answer tends to come last."""
    line = _UNSEEN.sub(" ", text).strip()
    return line if len(line) <= most else f"{line[: most // 2 - 2]} … {line[1 - most // 2 :]}"


def code(text: str, most: int = _ID_CHARS) -> str:
    """Nothing in a code span is live: no markup, link, image or mention."""
    line = shortened(text, most) or "-"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _only(name: str, count: int, ids: list[str]) -> Iterator[str]:
    if count:
        shown = [*map(code, ids[:_IDS_SHOWN])]
        shown += ["..."] * (count > len(shown))
        yield f"Only the {name} has {count:,}" + (f": {', '.join(shown)}" if ids else ".")


def _section(check: Check, most_rows: int) -> Iterator[str]:
    yield from ("", f"### {code(check.criterion)}: {check.result}", "")
    yield from (f"- {sentence}" for sentence in sentences(check))
    if check.broken:
        more = f", the first {most_rows} of {check.n_broken:,}" * (check.n_broken > most_rows)
        yield from ("", f"Rows that broke{more}:", "")
    for row in check.broken[:most_rows]:
        yield f"- Row {code(row.id)} was {code(row.baseline_label)}, and is {code(row.label)}"
        yield f"  - Trace: {code(row.excerpt, _TEXT_CHARS)}"
        if row.reasoning:
            yield f"  - Judge: {code(row.reasoning, _TEXT_CHARS)}"


def _cells(figure: CheckFigure, bar: float | None, sign: str = "") -> list[str]:
    def number(value: float | None) -> str:
        return "-" if value is None else f"{value + 0.0:{sign}.3f}"

    limits = f"{number(figure.ci_low)} to {number(figure.ci_high)}"
    interval = "-" if figure.ci_low is None else limits
    return [number(figure.estimate), interval, number(bar), number(figure.raw), figure.status]
