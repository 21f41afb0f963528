"""The keys of a criterion: what the judge is asked, and what its labels mean."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PositiveInt,
    model_validator,
)

from judgelib.choices import Choices, spelling
from judgelib.config.endpoint import OwnEndpoint
from judgelib.config.section import AnyCase, Names, Section, Share, Text
from judgelib.errors import suggest

_OBVIOUS_PASSES = {"pass", "yes", "true", "correct"}


def _function_name(name: str) -> str:
    module, _, function = name.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise ValueError("write it as module:name, such as checks:is_valid_json")
    if module.endswith(".py"):
        raise ValueError("name the module without .py")
    return name


def _are_numbers(labels: list[str]) -> bool:
    return all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", label) for label in labels)


class FewShot(Section):
    """How the prompt's examples are chosen."""

    max_examples: PositiveInt = 4
    """The most examples in the prompt, balanced over labels and taken from the train split."""
    min_agreement: Share = 0.8
    """The least share of an item's annotators who must agree on it."""


class Truncate(Section):
    """How long inputs are cut."""

    max_chars: Annotated[int, Field(ge=100)]
    """Longer inputs are cut to this many characters, and the cut is marked."""
    keep: Annotated[Literal["start", "end", "ends"], AnyCase] = "ends"
    """Which part stays. `ends` cuts the middle."""


class Criterion(Section):
    """One question that the judge is asked about each row."""

    rubric: Text = ""
    """What the judge is asked. Plain text, never a template. Required unless `function` is set."""
    function: Annotated[str, AfterValidator(_function_name)] | None = None
    """A [Python function](functions.md) that judges in place of a model, as `module:name`."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 10
    """Seconds that `function` may take over one row."""
    endpoint: OwnEndpoint | None = None
    """Any keys of `endpoint`, to [override](providers.md#several-endpoints) for this criterion."""
    input: Text
    """What the judge is shown: sandboxed Jinja over the row's columns."""
    labels: Annotated[list[Text], Field(min_length=2)] = ["pass", "fail"]
    """Any single choice: binary, categories or likert."""
    passing: Names = []
    """The labels that pass; else pass, yes, true or correct. Optional for three labels or more."""
    not_applicable: Names = []
    """Labels that mean the question does not apply. Such rows leave the rate's denominator."""
    ordered: bool | None = None
    """Whether the labels are a scale, with a mean and a median vote. By default, if numbers."""
    best: Text | None = None
    """The label at a scale's top. A scale of words needs either this or `passing`."""
    few_shot: FewShot | None = None
    """Labelled examples in the prompt. Off if absent."""
    truncate: Truncate | None = None
    """How to cut long inputs. If absent, nothing is cut."""
    _folder: Path | None = None

    @property
    def folder(self) -> Path | None:
        """The config file's, in which the module of `function` is looked for first."""
        return self._folder

    @property
    def truth(self) -> tuple[str, ...]:
        """The labels of a function's False and True, if two apply: yes, or else the pass."""
        labels = self.applicable
        trues = [label for label in labels if spelling(label) in _OBVIOUS_PASSES] or self.passing
        return tuple(sorted(labels, key=trues[0].__eq__)) if trues and len(labels) == 2 else ()

    def side_of(self, label: str) -> Literal["pass", "fail"] | None:
        """None if the label is not applicable, or nothing passes."""
        if not self.passing or label in self.not_applicable:
            return None
        return "pass" if label in self.passing else "fail"

    @property
    def applicable(self) -> list[str]:
        return [label for label in self.labels if label not in self.not_applicable]

    @property
    def scale(self) -> dict[str, float]:
        """If `ordered`, each applicable label's value, lowest first: its number, or its place.

        Words rise towards `best`, or else towards `passing`, whichever way they are listed.
        """
        labels = self.applicable if self.ordered else []
        if _are_numbers(labels):
            return {label: float(label) for label in sorted(labels, key=float)}
        top = [self.best] if self.best else self.passing
        if 2 * sum(map(labels.index, top)) < len(top) * (len(labels) - 1):
            labels.reverse()
        return {label: float(place) for place, label in enumerate(labels, 1)}

    @property
    def upper_side(self) -> list[str]:
        """`passing`, or else a scale's upper half or the first half of the categories.

        It is for what needs two sides, such as a sample's size. It is never shown as a pass rate.
        """
        best_first = list(reversed(self.scale)) or self.applicable
        half = best_first[: len(best_first) // 2]
        return self.passing or [label for label in self.labels if label in half]

    @model_validator(mode="after")
    def _one_kind_of_judge(self) -> Self:
        if bool(self.rubric) == bool(self.function):
            raise ValueError("give either `rubric` or `function`")
        if self.function and (self.endpoint or self.few_shot):
            raise ValueError("a `function` calls no model, so remove `endpoint` and `few_shot`")
        if self.rubric and self.timeout != Criterion.model_fields["timeout"].default:
            raise ValueError("`timeout` is for a `function`. For a model, set endpoint.timeout")
        return self

    @model_validator(mode="after")
    def _settle_labels(self) -> Self:
        if len({spelling(label) for label in self.labels}) < len(self.labels):
            raise ValueError("labels must differ by more than letter case")
        self.not_applicable = self._among_labels("not_applicable", self.not_applicable)
        applicable = [label for label in self.labels if label not in self.not_applicable]
        if len(applicable) < 2:
            raise ValueError("`not_applicable` must leave two labels or more")
        obvious = [label for label in applicable if spelling(label) in _OBVIOUS_PASSES]
        if not self.passing and (obvious[1:] or (not obvious and len(self.labels) == 2)):
            raise ValueError("add `passing`, the list of labels that count as a pass")
        self.passing = self._among_labels("passing", self.passing or obvious)
        if both := [label for label in self.passing if label in self.not_applicable]:
            raise ValueError(f"{both[0]!r} is in both `passing` and `not_applicable`")
        if self.passing == applicable:
            raise ValueError("`passing` holds every label, so nothing could fail")
        if self.ordered is None:
            are_numbers = all(re.fullmatch(r"-?[\d.]+", label) for label in applicable)
            self.ordered = are_numbers or bool(self.best)
        return self

    @model_validator(mode="after")
    def _settle_direction(self) -> Self:
        labels = self.applicable
        if not self.best:
            if self.ordered and not self.passing and not _are_numbers(labels):
                raise ValueError(
                    f"say which end of the scale is better: add `best: {labels[-1]}` or "
                    f"`best: {labels[0]}`"
                )
            return self
        [self.best] = self._among_labels("best", [self.best])
        if not self.ordered:
            raise ValueError("`best` is for a scale. Remove it, or `ordered: false`")
        if _are_numbers(labels):
            if self.best != max(labels, key=float):
                raise ValueError(
                    "best: a higher mean counts as better. Where low numbers are, list them in "
                    "`passing`, and remove `best`"
                )
        elif self.best not in (labels[0], labels[-1]):
            raise ValueError(f"best: name an end of the scale, {labels[0]!r} or {labels[-1]!r}")
        if self.passing and self.best not in self.passing:
            raise ValueError(f"best: {self.best!r} is not in `passing`")
        return self

    def _among_labels(self, key: str, names: list[str]) -> list[str]:
        """As `labels` spells and orders them."""
        matched = {name: Choices(self.labels).match(name) for name in names}
        for name, label in matched.items():
            if label is None:
                raise ValueError(f"{key}: {name!r} is no label. {suggest(name, self.labels)}")
        return [label for label in self.labels if label in matched.values()]
