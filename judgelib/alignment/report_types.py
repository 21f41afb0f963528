"""The alignment report, as `align --json` prints it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from judgelib.alignment.adopting import Adoption
from judgelib.alignment.configured import ConfigStatus, LastPublished
from judgelib.alignment.scores import Score, VersionChanges
from judgelib.judge.transcript import without_system_prompt

KINDS = {
    "false_pass": "False passes",
    "false_fail": "False fails",
    "same_side": "Another label on the same side",
    "too_high": "Graded too high",
    "too_low": "Graded too low",
    "other_label": "Another label",
    "applicability": "Whether the question applies",
}
_EXCERPT_CHARS = 400


@dataclass(frozen=True)
class DevVote:
    """One annotator's label."""

    annotator: str
    label: str | None
    note: str
    is_ruling: bool


@dataclass(frozen=True)
class DevItem:
    """A dev item, with its votes."""

    instance_id: str
    text: str
    votes: list[DevVote]

    @property
    def excerpt(self) -> str:
        """Its two ends."""
        text, half = self.text, _EXCERPT_CHARS // 2
        if len(text) > _EXCERPT_CHARS:
            text = without_system_prompt(text).replace("\n\n", "\n")
        if len(text) <= _EXCERPT_CHARS:
            return text
        # Without the parts of words, unless the script has no spaces.
        start = re.sub(r"\s\S{,20}\Z", "", text[:half])
        end = re.sub(r"\A\S{,20}\s", "", text[-half:])
        return f"{start} [...] {end}"


@dataclass(frozen=True)
class JudgedItem(DevItem):
    """A dev item that has a label and a verdict."""

    human_label: str
    judge_label: str
    judge_confidence: float | None
    reasoning: str | None


@dataclass(frozen=True)
class Disagreement(JudgedItem):
    """A dev item to which the judge and the annotators gave different labels."""

    kind: str  # a key of KINDS
    notes: list[str]


@dataclass(frozen=True)
class ChangedItem(JudgedItem):
    """A dev item that a version fixed or broke, with the baseline's verdict too."""

    baseline_label: str | None
    baseline_reasoning: str | None


@dataclass(frozen=True)
class Ties:
    """Dev items whose votes are tied, so that no figure counts them.

    Each range is from all being settled against the judge to all being settled for it.
    """

    n: int
    n_judged: int  # the ranges are of these
    tpr_range: tuple[float, float] | None
    tnr_range: tuple[float, float] | None
    kappa_range: tuple[float, float] | None  # weighted, for a scale with no `passing`
    items: list[DevItem]  # without their verdicts, which would sway whoever settles them


@dataclass(frozen=True)
class Alignment(Score):
    """One criterion's score on the dev split, its disagreements, and what to do next."""

    judge_version: str | None
    config_version: str | None  # the judge that the config has now
    last_published: LastPublished | None
    rubric: str
    config_snippet: str | None  # the rubric as YAML, where the config has another
    n_dev: int
    is_weighted: bool  # some items were drawn, so the rates are not those of `confusion`
    unjudged: dict[str, int]  # by outcome
    n_retriable: int  # those of them that were sent, and could be again
    is_partial: bool  # over 5% have no verdict, so there is no rating
    next_step: str
    advice: str
    n_by_kind: dict[str, int]
    disagreements: list[Disagreement]
    ties: Ties | None


@dataclass(frozen=True)
class VersionScore:
    """One criterion's figures in the list of versions."""

    judge_version: str
    model: str  # or the function
    n: int
    kappa: float | None
    tpr: float | None
    tnr: float | None
    rubric_diff: str  # from the version that it was made from
    usd_per_1000_rows: float | None  # null where the price or the tokens are unknown


@dataclass(frozen=True)
class VersionSummary:
    """A version that was tried, with its means over the criteria."""

    prompt_version: str
    made_from: str | None
    first_run: datetime
    mean_kappa: float | None
    mean_tpr: float | None
    mean_tnr: float | None
    per_schema: dict[str, VersionScore]
    models: list[str]
    usd_per_1000_rows: float | None  # for all its criteria; null if that of any is unknown


@dataclass(frozen=True)
class ItemChanges(VersionChanges):
    """The same, with the items to read."""

    fixed_items: list[ChangedItem]
    broken_items: list[ChangedItem]


@dataclass(frozen=True)
class VersionComparison:
    """What a version fixed and broke against its baseline, and how the rubrics differ."""

    baseline: str
    per_schema: dict[str, ItemChanges]
    rubric_diffs: dict[str, str]


@dataclass(frozen=True)
class AlignmentReport:
    """One version against the dev labels, beside all that were tried."""

    prompt_version: str | None  # None until a judge has run
    prompt_versions: list[VersionSummary]
    per_schema: dict[str, Alignment]
    comparison: VersionComparison | None
    config: ConfigStatus
    adoption: Adoption | None  # where the config has another judge

    def lists(self) -> Iterator[tuple[str, list[Any]]]:
        """Every list of dev items, with its criterion."""
        for name, result in self.per_schema.items():
            yield name, result.disagreements
            yield name, result.ties.items if result.ties else []
        for name, shift in self.comparison.per_schema.items() if self.comparison else ():
            yield name, shift.fixed_items
            yield name, shift.broken_items
