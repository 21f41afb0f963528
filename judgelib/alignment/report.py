"""The alignment report. Every version is scored on today's dev labels, so they are comparable."""

import difflib
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import fmean

import yaml

from judgelib import gate
from judgelib.alignment.history import DevVerdict, History, StoredRun
from judgelib.alignment.scores import ADVICE, Score, VersionChanges, changes, next_step, score
from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.labels.draws import dev_weights
from judgelib.labels.items import ItemView
from judgelib.labels.store import LabelStore

KINDS = {
    "false_pass": "False passes",
    "false_fail": "False fails",
    "same_side": "Another label on the same side",
    "too_high": "Graded too high",
    "too_low": "Graded too low",
    "other_label": "Another label",
    "applicability": "Whether the question applies",
}


@dataclass(frozen=True)
class Disagreement:
    """A dev item to which the judge and the annotators gave different labels."""

    instance_id: str
    kind: str  # a key of KINDS
    human_label: str
    judge_label: str
    judge_confidence: float | None
    reasoning: str | None
    text: str
    notes: list[str]


@dataclass(frozen=True)
class Alignment(Score):
    """One criterion's score on the dev split, its disagreements, and what to do next."""

    judge_version: str | None
    rubric: str
    config_snippet: str | None  # the rubric as YAML, where the config has another
    n_dev: int
    is_weighted: bool  # some items were drawn, so the rates are not those of `confusion`
    unjudged: dict[str, int]  # by outcome
    is_partial: bool  # over 5% have no verdict, so there is no rating
    next_step: str
    advice: str
    disagreements: list[Disagreement]


@dataclass(frozen=True)
class VersionScore:
    """One criterion's figures in the list of versions."""

    judge_version: str
    model: str  # or the function
    n: int
    kappa: float | None
    tpr: float | None
    tnr: float | None
    rubric_diff: str  # from the version before
    usd_per_1000_rows: float | None  # null where the price or the tokens are unknown


@dataclass(frozen=True)
class VersionSummary:
    """A version that was tried, with its means over the criteria."""

    prompt_version: str
    first_run: datetime
    mean_kappa: float | None
    mean_tpr: float | None
    mean_tnr: float | None
    per_schema: dict[str, VersionScore]
    models: list[str]
    usd_per_1000_rows: float | None  # for all its criteria; null if that of any is unknown


@dataclass(frozen=True)
class VersionComparison:
    """What a version fixed and broke against its baseline, and how the rubrics differ."""

    baseline: str
    per_schema: dict[str, VersionChanges]
    rubric_diffs: dict[str, str]


@dataclass(frozen=True)
class AlignmentReport:
    """One version against the dev labels, beside all that were tried."""

    prompt_version: str | None  # None until a judge has run
    prompt_versions: list[VersionSummary]
    per_schema: dict[str, Alignment]
    comparison: VersionComparison | None


class Reporter:
    """Builds alignment reports. It keeps rendered texts, so that a server answers quickly."""

    def __init__(self, config: Config, label_store: LabelStore, history: History) -> None:
        self._config, self._labels, self._history = config, label_store, history
        self._views = {name: ItemView(config, name) for name in config.criteria}
        self._texts: dict[tuple[str, str], str] = {}
        self._human: dict[str, dict[str, str]] = {}
        self._weights: dict[str, dict[str, float]] = {}
        self._scores: dict[tuple[str, str | None], Score] = {}

    def report(self, version: str | None, baseline: str | None) -> AlignmentReport:
        """A version (by default the last to run) beside a baseline (the one before it)."""
        self._scores = {}
        for name, criterion in self._config.criteria.items():
            dev = self._labels.labelled_items(name, criterion, "dev")
            self._human[name] = {item.id: label for item, label, _ in dev}
            self._weights[name] = dev_weights(self._labels, name, criterion)
        runs = list(self._history.versions.values())
        version = version or self._history.latest
        run = self._history.find(version) if version else None
        so_far = runs[: runs.index(run) + 1] if run else []
        earlier = filter(self._is_whole, so_far[-2::-1])
        other = self._history.find(baseline) if baseline else next(earlier, None)
        return AlignmentReport(
            prompt_version=run.prompt_version if run else None,
            prompt_versions=list(map(self._version, runs, [None, *runs], strict=False)),
            per_schema={name: self._alignment(name, so_far) for name in self._config.criteria},
            comparison=self._compare(other, run) if other and run else None,
        )

    def _verdicts(self, name: str, version: str | None) -> dict[str, DevVerdict]:
        """A judge version's verdicts on the items that are in dev today."""
        known = self._history.verdicts.get(version or "", {})
        return {id_: known[id_] for id_ in self._human[name] if id_ in known}

    def _judged(self, name: str, version: str | None) -> dict[str, str]:
        return {id_: v.label for id_, v in self._verdicts(name, version).items() if v.label}

    def _score(self, name: str, version: str | None) -> Score:
        if (name, version) not in self._scores:
            judged, human = self._judged(name, version), self._human[name]
            criterion, confidence = self._config.criteria[name], self._config.statistics.confidence
            found = score(human, judged, self._weights[name], criterion, confidence)
            is_partial = self._is_partial(name, version)
            self._scores[name, version] = replace(found, rating=None) if is_partial else found
        return self._scores[name, version]

    def _is_partial(self, name: str, version: str | None) -> bool:
        labels = [verdict.label for verdict in self._verdicts(name, version).values()]
        return gate.is_partial(labels.count(None), len(labels))

    def _is_whole(self, run: StoredRun) -> bool:
        judges = run.judges.items()
        return not any(
            self._is_partial(n, tried.version) for n, tried in judges if n in self._human
        )

    def _version(self, run: StoredRun, previous: StoredRun | None) -> VersionSummary:
        scores = {}
        for name, tried in run.judges.items():
            if name in self._config.criteria:
                s = self._score(name, tried.version)
                diff, cost = _diff(previous, run, name), self._history.costs.get(tried.version)
                scores[name] = VersionScore(
                    tried.version, tried.model, s.n, s.kappa, s.tpr, s.tnr, diff, cost
                )
        costs = [s.usd_per_1000_rows for s in scores.values()]
        return VersionSummary(
            prompt_version=run.prompt_version,
            first_run=run.at,
            mean_kappa=_mean([s.kappa for s in scores.values()]),
            mean_tpr=_mean([s.tpr for s in scores.values()]),
            mean_tnr=_mean([s.tnr for s in scores.values()]),
            per_schema=scores,
            models=list(dict.fromkeys(s.model for s in scores.values())),
            usd_per_1000_rows=sum(filter(None, costs), 0.0)
            if costs and None not in costs
            else None,
        )

    def _alignment(self, name: str, so_far: list[StoredRun]) -> Alignment:
        tried = so_far[-1].judges.get(name) if so_far else None
        version = tried.version if tried else None
        earlier = dict.fromkeys(run.judges[name].version for run in so_far if name in run.judges)
        whole = (v for v in earlier if v != version and not self._is_partial(name, v))
        is_partial = self._is_partial(name, version)
        scores = [self._score(name, v) for v in (*whole, version)]
        step = "incomplete" if is_partial else next_step(scores, self._config.criteria[name])
        failures = (v.outcome for v in self._verdicts(name, version).values() if not v.label)
        criterion = self._config.criteria[name]
        rubric = configured = criterion.rubric.strip()
        if tried and not criterion.function:
            rubric = tried.rubric or configured  # a function may have judged that run
        return Alignment(
            **vars(self._score(name, version)),
            judge_version=version,
            rubric=rubric,
            config_snippet=None if rubric == configured else _snippet(name, rubric),
            n_dev=len(self._human[name]),
            is_weighted=not self._weights[name].keys().isdisjoint(self._human[name]),
            unjudged=dict(Counter(failures)),
            is_partial=is_partial,
            next_step=step,
            advice=ADVICE[step],
            disagreements=self._disagreements(name, version),
        )

    def _disagreements(self, name: str, version: str | None) -> list[Disagreement]:
        """The judge's most confident mistakes come first: they show a gap in the rubric."""
        criterion, found = self._config.criteria[name], []
        for id_, (_, label, confidence, reasoning) in self._verdicts(name, version).items():
            human = self._human[name][id_]
            if label is None or label == human or label not in criterion.labels:
                continue
            kind = _kind(criterion, human, label)
            if (name, id_) not in self._texts:
                self._texts[name, id_] = self._views[name].text_to_read(self._labels.items[id_])
            notes = [vote.note for vote in self._labels.votes(name).on(id_) if vote.note]
            text = self._texts[name, id_]
            reasoning = reasoning and self._views[name].redacted(reasoning)  # it may be older
            found.append(Disagreement(id_, kind, human, label, confidence, reasoning, text, notes))
        return sorted(found, key=lambda d: (list(KINDS).index(d.kind), -(d.judge_confidence or 0)))

    def _compare(self, old: StoredRun, new: StoredRun) -> VersionComparison:
        per_schema, diffs = {}, {}
        for name, human in self._human.items():
            if name in old.judges and name in new.judges:
                before, after = (self._judged(name, run.judges[name].version) for run in (old, new))
                per_schema[name], diffs[name] = changes(human, before, after), _diff(old, new, name)
        return VersionComparison(old.prompt_version, per_schema, diffs)


def _kind(criterion: Criterion, human: str, judge: str) -> str:
    if (human in criterion.not_applicable) != (judge in criterion.not_applicable):
        return "applicability"
    if side := criterion.side_of(judge):
        return "same_side" if side == criterion.side_of(human) else f"false_{side}"
    if judge in (scale := criterion.scale):
        return "too_high" if scale[judge] > scale[human] else "too_low"
    return "other_label"


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _diff(old: StoredRun | None, new: StoredRun, name: str) -> str:
    if old is None or name not in old.judges:
        return ""
    before, after = (run.judges[name].rubric.splitlines() for run in (old, new))
    lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
    return "\n".join("..." if line.startswith("@@") else line for line in lines)


class _BlockDumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        # A block would turn these other line breaks into plain ones, and so change the version.
        is_odd = any(mark in value for mark in "\x85\u2028\u2029")
        return super().represent_scalar(
            tag, value, '"' if is_odd else "|" if "\n" in value else style
        )


def _snippet(name: str, rubric: str) -> str:
    tree = {"criteria": {name: {"rubric": f"{rubric}\n"}}}
    return yaml.dump(tree, Dumper=_BlockDumper, allow_unicode=True, width=100)
