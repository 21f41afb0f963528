"""From figures and bars to `passed`, `failed` or `undecided`, and what would decide it."""

from typing import NamedTuple

from judgelib import gate
from judgelib.questions.check.bars import Bars
from judgelib.questions.check.figures import SOUND, Figures, Inputs
from judgelib.questions.check.results import CheckFigure, Need, Result, overall_result

_OTHER_JUDGE = "judge_moved", "judge_changed"  # then not even a failure is shown
_TIMES = 2, 4, 8, 16, 32
_MORE_LABELS = "Draw more with `judgelib labels sample`."
_MEND = "Restore empty or missing rows. For replies that gave no verdict, add --retry-unjudged."
_MARKS: dict[str, tuple[Need, str]] = {
    "incomplete": ("neither", f"Over 5% of the rows have no verdict. {_MEND}"),
    "unpaired": (
        "neither",
        "Over 5% of the candidate's rows are not in the baseline, so a drop in them would not "
        "show. Make a baseline with the same cases, or use --min alone.",
    ),
    "fewer_applicable": (
        "neither",
        "Over 5% more of the rows are not applicable than in the baseline or, with none, in the "
        "labelled traffic. That may hide failures. If these cases were always so, give a "
        "--baseline that shows it.",
    ),
    "no_data": ("neither", f"No row has a verdict to go by. {_MEND}"),
    "judge_moved": (
        "neither",
        "The judge had moved when these rows were judged. Run `judgelib calibrate`, or wait for a "
        "clean drift check.",
    ),
    "judge_changed": ("neither", gate.ADVICE["judge_changed"]),
    "stale_labels": ("labels", gate.ADVICE["stale_labels"]),
    "uninformative": (
        "labels",
        f"The labels do not show that the judge is better than chance. {_MORE_LABELS}",
    ),
    "mismatch": (
        "labels",
        "No true rate explains these verdicts, so the judge errs otherwise on these rows than on "
        "the labelled ones. Import labels for rows like these, and run `judgelib calibrate`.",
    ),
}


class Decision(NamedTuple):
    """With what more it `needs`, if it is undecided."""

    result: Result
    reason: str
    needs: Need | None = None


class _Test(NamedTuple):
    """One figure against one bar."""

    name: str
    figure: CheckFigure
    bar: float
    is_beneath_any: bool = False  # the judge passes fewer than it would of rows that all fail

    @property
    def result(self) -> Result:
        figure = self.figure
        is_missed = self.is_beneath_any or (
            figure.ci_high is not None and figure.ci_high < self.bar
        )
        if is_missed and figure.status not in _OTHER_JUDGE:
            return "failed"
        is_met = figure.ci_low is not None and figure.ci_low >= self.bar
        return "passed" if is_met and figure.status in SOUND else "undecided"

    def __str__(self) -> str:
        if self.is_beneath_any:
            return "The judge passes fewer rows than it would if every one of them failed."
        place = {"passed": "at or above", "failed": "below", "undecided": "on both sides of"}
        return f"The interval of {self.name} lies {place[self.result]} {self.bar + 0.0:g}."


def result_of(inputs: Inputs, figures: Figures, bars: Bars) -> Result:
    return overall_result([test.result for test in _tests(inputs, figures, bars)])


def decide(inputs: Inputs, figures: Figures, bars: Bars) -> Decision:
    result = result_of(inputs, figures, bars)
    tests = [test for test in _tests(inputs, figures, bars) if test.result == result]
    reason = " ".join(map(str, tests))
    if result != "undecided":
        return Decision(result, reason)
    for test in tests:
        if mark := _MARKS.get(test.figure.status):
            subject = f"{test.name.capitalize()} is marked `{test.figure.status}`."
            return Decision(result, f"{subject} {mark[1]}", mark[0])
    needs, advice = _what_would_decide(inputs, bars)
    return Decision(result, f"{reason} {advice}", needs)


def _tests(inputs: Inputs, figures: Figures, bars: Bars) -> list[_Test]:
    tests, basis, own = [], inputs.candidate, figures.candidate
    if bars.least is not None:
        name = "the rate" if basis.counted.passing else "the mean"
        is_beneath_any = own.status == "mismatch" and inputs.is_beneath_any()
        tests.append(_Test(name, own, bars.least, is_beneath_any))
    if bars.most_drop is not None and figures.change:
        tests.append(_Test("the change", figures.change, -bars.most_drop))
    return tests


def _what_would_decide(inputs: Inputs, bars: Bars) -> tuple[Need, str]:
    """By estimating again from larger counts, the least growth first."""
    ways: list[tuple[Need, int, int]] = []
    for times in _TIMES:
        ways += [("rows", times, 1), ("labels", 1, times)]
    ways += [("both", times, times) for times in _TIMES]
    for need, rows, labels in sorted(ways, key=lambda way: way[1] + way[2]):
        grown = inputs.grown(rows, labels)
        if result_of(grown, grown.figures(), bars) != "undecided":
            what = "rows and labels" if need == "both" else need
            advice = f"If the estimate holds, {max(rows, labels)} times the {what} would decide it."
            return need, advice if need == "rows" else f"{advice} {_MORE_LABELS}"
    return "neither", f"Not even {_TIMES[-1]} times the rows and labels would decide it."
