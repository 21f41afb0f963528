"""The corrected rate from two files, with no config."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from judgelib.choices import Choices
from judgelib.errors import InputError
from judgelib.gold.grid import Sheet
from judgelib.gold.sheets import read_sheet
from judgelib.stats.counts import Confusion, Observed

PASSING = ("pass", "1", "true", "yes", "correct")
FAILING = ("fail", "0", "false", "no", "incorrect")
_HUMAN = ("human", "human_label", "human_pass", "gold", "test_labels", "label")
_JUDGE = ("judge", "judge_label", "verdict", "prediction", "pred", "test_preds", "unlabeled_preds")


def count_files(
    test: str | Path,
    verdicts: str | Path,
    *,
    human_column: str | None = None,
    judge_column: str | None = None,
    passing: Sequence[str] = (),
    failing: Sequence[str] = (),
) -> tuple[Confusion, Observed]:
    """Count a file of human and judge labels, and a file of the judge's labels on traffic.

    A test row with a blank is left out. A blank verdict on traffic counts as unjudged.
    """
    human = (human_column,) if human_column else _HUMAN
    judge: tuple[str, ...] = (judge_column,) if judge_column else _JUDGE
    meanings = Choices(passing or PASSING), Choices(failing or FAILING)
    sheet = read_sheet(test, [*human, *judge])
    humans = _passes(sheet, human, "--human-column", *meanings)
    cells = Counter(zip(humans, _passes(sheet, judge, "--judge-column", *meanings), strict=True))

    judge = (*judge, "passed", "label")
    sheet = read_sheet(verdicts, judge)
    if "weight" in sheet.headers and len(set(sheet.column("weight"))) > 1:
        raise InputError(f"{verdicts} is a weighted sample, so plain counts of it would be biased.")
    seen = Counter(_passes(sheet, judge, "--judge-column", *meanings))
    return Confusion.from_cells(cells), Observed(seen[True], seen[True] + seen[False], seen[None])


def _passes(
    sheet: Sheet, names: Sequence[str], option: str, passing: Choices, failing: Choices
) -> list[bool | None]:
    column = sheet.find(*names)
    if column is None:
        raise InputError(
            f"{sheet.path} has no column named {' or '.join(names[:3])}; it has "
            f"{', '.join(sheet.headers[:20])}. Name the right one with {option}."
        )
    cells = [cell if cell is None else str(cell) for cell in sheet.column(column)]
    meanings: dict[str | None, bool | None] = dict.fromkeys(cells)
    for cell in filter(None, meanings):
        if not (passing.match(cell) or failing.match(cell)):
            raise InputError(
                f"{sheet.path}, row {sheet.numbers[cells.index(cell)]}: {cell[:40]!r} in "
                f"{column!r} is neither a pass nor a fail. Say which with --passing or --failing."
            )
        meanings[cell] = passing.match(cell) is not None
    return [meanings[cell] for cell in cells]
