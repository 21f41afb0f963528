"""Building the alignment report."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from judgelib.alignment.adopting import Adoption
from judgelib.alignment.configured import ConfigJudges, LastPublished
from judgelib.alignment.dev_split import DevSplit
from judgelib.alignment.history import History, StoredRun
from judgelib.alignment.report_types import (
    KINDS,
    Alignment,
    AlignmentReport,
    ChangedItem,
    DevItem,
    DevVote,
    Disagreement,
    ItemChanges,
    Ties,
    VersionComparison,
    VersionScore,
    VersionSummary,
)
from judgelib.alignment.scores import RATINGS, Score, advice, next_step
from judgelib.config.editing import as_yaml
from judgelib.judge.reply import UNSENT
from judgelib.labels.store import LabelStore

# The part to report of a criterion's list: a kind of disagreement, `ties`, `fixed` or `broken`.
# It is also given the list's length.
Window = Callable[[str, str, int], slice]


@dataclass(frozen=True)
class Reporter:
    """One report. Its items lack their text, and their reasoning is as it was stored."""

    labels: LabelStore
    history: History
    splits: Mapping[str, DevSplit]
    configured: ConfigJudges
    published: Mapping[str, LastPublished]
    window: Window

    def report(
        self, run: StoredRun | None, baseline: StoredRun | None, adoption: Adoption | None
    ) -> AlignmentReport:
        runs = list(self.history.versions.values())
        so_far = runs[: runs.index(run) + 1] if run else []
        if run and not baseline:
            earlier = filter(None, [self.history.origin(run), *so_far[-2::-1]])
            baseline = next(filter(self._is_whole, earlier), None)
        return AlignmentReport(
            prompt_version=run.prompt_version if run else None,
            prompt_versions=list(map(self._version, runs)),
            per_schema={name: self._alignment(dev, so_far) for name, dev in self.splits.items()},
            comparison=self._compare(baseline, run) if baseline and run else None,
            config=self.configured.status([*so_far[-1:], *runs[::-1]]),
            adoption=adoption,
        )

    def _is_whole(self, run: StoredRun) -> bool:
        own = (name for name in run.judges if name in self.splits)
        return not any(self.splits[n].judged(run.judges[n].version).is_partial for n in own)

    def _version(self, run: StoredRun) -> VersionSummary:
        scores, origin = {}, self.history.origin(run)
        for name, tried in run.judges.items():
            if name in self.splits:
                s = self.splits[name].judged(tried.version).score
                diff, cost = _diff(origin, run, name), self.history.costs.get(tried.version)
                scores[name] = VersionScore(
                    tried.version, tried.model, s.n, s.kappa, s.tpr, s.tnr, diff, cost
                )
        costs = [s.usd_per_1000_rows for s in scores.values()]
        return VersionSummary(
            prompt_version=run.prompt_version,
            made_from=origin.prompt_version if origin else None,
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

    def _alignment(self, dev: DevSplit, so_far: list[StoredRun]) -> Alignment:
        name, criterion = dev.name, dev.criterion
        tried = so_far[-1].judges.get(name) if so_far else None
        version = tried.version if tried else None
        unjudged, is_partial, score = dev.judged(version)
        earlier = dict.fromkeys(run.judges[name].version for run in so_far if name in run.judges)
        others = (dev.judged(v) for v in earlier if v != version)
        scores = [*(other.score for other in others if not other.is_partial), score]
        step, ties = "incomplete" if is_partial else next_step(scores, criterion), None
        if dev.tied:  # the judge is held to the worst that they could do
            worst, best = dev.once_settled(version)
            ties = self._ties(dev, version, worst, best)
            is_sure = dev.tied.keys() <= dev.verdicts(version).keys()
            if step in ("ready", "agrees") and not (
                is_sure and next_step([worst], criterion) == step
            ):
                step = "ties"
            if score.rating and worst.rating:
                rating = min(score.rating, worst.rating, key=RATINGS.index)
                score = replace(score, rating=rating if is_sure else None)
        rubric = tried.rubric if tried and not criterion.function else ""
        rubric = rubric or criterion.rubric.strip()  # a function may have judged that run
        in_config = self.configured.config.criteria.get(name, criterion).rubric.strip()
        by_kind = dev.disagreements(version)
        return Alignment(
            **vars(score),
            judge_version=version,
            config_version=self.configured.version(name),
            last_published=self.published.get(name),
            rubric=rubric,
            config_snippet=None
            if rubric == in_config
            else as_yaml({"criteria": {name: {"rubric": f"{rubric}\n"}}}),
            n_dev=len(dev.human),
            is_weighted=not dev.weights.keys().isdisjoint(dev.human),
            unjudged=dict(unjudged),
            n_retriable=sum(n for outcome, n in unjudged.items() if outcome not in UNSENT),
            is_partial=is_partial,
            next_step=step,
            advice=advice(
                step, score, is_configured=bool(so_far) and self.configured.has(so_far[-1])
            ),
            n_by_kind={kind: len(by_kind[kind]) for kind in KINDS if kind in by_kind},
            disagreements=[
                self._disagreement(dev, version, id_, kind)
                for kind in KINDS
                for id_ in self._shown(dev, kind, by_kind.get(kind, []))
            ],
            ties=ties,
        )

    def _shown(self, dev: DevSplit, kind: str, ids: list[str]) -> list[str]:
        return ids[self.window(dev.name, kind, len(ids))]

    def _ties(self, dev: DevSplit, version: str | None, worst: Score, best: Score) -> Ties:
        is_graded = dev.criterion.ordered and not dev.criterion.passing
        kappas = (s.weighted_kappa if is_graded else s.kappa for s in (worst, best))
        shown = self._shown(dev, "ties", list(dev.tied))
        return Ties(
            n=len(dev.tied),
            n_judged=len(dev.judged_ties(version)),
            tpr_range=_range(worst.tpr, best.tpr),
            tnr_range=_range(worst.tnr, best.tnr),
            kappa_range=_range(*kappas),
            items=[DevItem(id_, "", self._votes(dev, id_)) for id_ in shown],
        )

    def _disagreement(
        self, dev: DevSplit, version: str | None, id_: str, kind: str
    ) -> Disagreement:
        item = self._item(dev, version, id_)
        return Disagreement(**item, kind=kind, notes=[v.note for v in item["votes"] if v.note])

    def _item(self, dev: DevSplit, version: str | None, id_: str) -> dict[str, Any]:
        verdict = dev.verdicts(version)[id_]
        return {
            "instance_id": id_,
            "human_label": dev.human[id_],
            "judge_label": verdict.label,
            "judge_confidence": verdict.confidence,
            "reasoning": verdict.reasoning,
            "text": "",
            "votes": self._votes(dev, id_),
        }

    def _votes(self, dev: DevSplit, id_: str) -> list[DevVote]:
        votes = self.labels.votes(dev.name).on(id_)
        return [DevVote(v.annotator, v.label, v.note, v.is_ruling) for v in votes]

    def _compare(self, old: StoredRun, new: StoredRun) -> VersionComparison:
        shared = [name for name in self.splits if name in old.judges and name in new.judges]
        per_schema = {
            name: self._changes(self.splits[name], *(r.judges[name].version for r in (old, new)))
            for name in shared
        }
        diffs = {name: _diff(old, new, name) for name in shared}
        return VersionComparison(old.prompt_version, per_schema, diffs)

    def _changes(self, dev: DevSplit, old: str, new: str) -> ItemChanges:
        found, before = dev.changes(old, new), dev.verdicts(old)
        fixed, broken = (
            [
                ChangedItem(
                    **self._item(dev, new, id_),
                    baseline_label=before[id_].label,
                    baseline_reasoning=before[id_].reasoning,
                )
                for id_ in self._shown(dev, group, ids)
            ]
            for group, ids in (("fixed", found.fixed), ("broken", found.broken))
        )
        return ItemChanges(**vars(found), fixed_items=fixed, broken_items=broken)


def _range(*ends: float | None) -> tuple[float, float] | None:
    known = [end for end in ends if end is not None]
    return (min(known), max(known)) if known else None


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _diff(old: StoredRun | None, new: StoredRun, name: str) -> str:
    if old is None or name not in old.judges:
        return ""
    before, after = (run.judges[name].rubric.splitlines() for run in (old, new))
    lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
    return "\n".join("..." if line.startswith("@@") else line for line in lines)
