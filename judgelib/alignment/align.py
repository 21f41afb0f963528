"""Judging the dev split, to see where the judge and the human labels part."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

from judgelib import gate
from judgelib.alignment.cost import usd_per_1000_rows
from judgelib.alignment.history import DevVerdict, History, TriedJudge
from judgelib.alignment.judges import current_judge, identity_of
from judgelib.alignment.judging import judge_items
from judgelib.alignment.report import AlignmentReport, Reporter
from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge
from judgelib.labels.items import prepare
from judgelib.labels.records import Item
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from judgelib.store.formats import digest
from judgelib.store.leases import in_use

log = logging.getLogger(__name__)

_NOT_RATED = "dev items got no reply, so the judge is not rated"


@dataclass(frozen=True)
class AlignmentRun:
    """What one run on the dev split judged, and the calls that it took."""

    prompt_version: str
    judged: int
    failed: int  # items that got no verdict
    calls: int


class Aligner:
    """Runs and reports on one store, for a command or for all the threads of a server."""

    def __init__(self, config: Config) -> None:
        self._store = store = Bucket(config.store)
        self._config, self._labels, self._history = (
            config,
            LabelStore(store, config),
            History(store),
        )
        self._reporter = Reporter(config, self._labels, self._history)
        self._state = threading.Lock()
        self._running = threading.Lock()  # a second run waits, and then finds the first's verdicts

    def run(
        self,
        *,
        rubrics: Mapping[str, str] | None = None,
        max_per_schema: int | None = None,
        retry_unjudged: bool = False,
    ) -> AlignmentRun:
        """Judge the dev items of each criterion, and keep the version in the history.

        `rubrics` tries other wording, by criterion; the nightly judge stays that of the config.
        """
        rubrics = rubrics or {}
        for name, rubric in rubrics.items():
            if self._config.criterion(name).function:
                raise InputError(f"{name} is judged by a function, which only the config can set.")
            if not rubric.strip():
                raise InputError(f"The rubric for {name} is blank. Leave it out, or write one.")
        if max_per_schema is not None and max_per_schema < 1:
            raise InputError(f"max_per_schema must be 1 or more, not {max_per_schema}.")
        with self._running, in_use(self._store):
            with self._state:
                items = self._dev_items(max_per_schema)
            judges = {name: self._judge(name, rubrics.get(name)) for name in items}
            requests = [(judges[name], item) for name in items for item in items[name]]
            identities = {
                j.version: identity_of(self._store, n, j.version) for n, j in judges.items()
            }
            result = judge_items(
                self._config, requests, retry_unjudged=retry_unjudged, identities=identities
            )
            verdicts, waiting, tried = filter(None, result.verdicts), iter(result.waiting), {}
            bodies = iter(result.bodies)
            for name, judge in judges.items():
                own = list(islice(verdicts, len(items[name])))
                gate.require_replies(own, sum(islice(waiting, len(own))), _NOT_RATED)
                by_item = {
                    item.id: DevVerdict(v.outcome, v.label, v.confidence, v.reasoning)
                    for item, v in zip(items[name], own, strict=True)
                }
                model, endpoint = judge.function or judge.model, self._config.endpoint_of(name)
                cost = usd_per_1000_rows(endpoint, list(islice(bodies, len(own))))
                tried[name] = TriedJudge(judge.version, judge.rubric, model, by_item, cost)
            with self._state:
                version = self._history.add(tried)
        judged = sum(bool(verdict and verdict.label) for verdict in result.verdicts)
        return AlignmentRun(version, judged, len(requests) - judged, result.spend.calls)

    def report(self, version: str | None = None, *, baseline: str | None = None) -> AlignmentReport:
        """A version (by default the last to run) beside a baseline. Calls and writes nothing."""
        with self._state:
            self._labels.refresh()
            self._history.refresh()
            return self._reporter.report(version, baseline)

    def _dev_items(self, limit: int | None) -> dict[str, list[Item]]:
        self._labels.refresh()
        items = {}
        for name, criterion in self._config.criteria.items():
            if self._labels.labelled_items(name, criterion, "dev"):
                prepare(self._config, self._labels, name)
                labelled = self._labels.labelled_items(name, criterion, "dev")
                dev = [item for item, _, _ in labelled]
                # By hash, so that every version meets the same fair share of the items.
                items[name] = sorted(dev, key=lambda i: digest(i.id))[:limit] if limit else dev
        if not items:
            raise InputError(
                "The dev split has no labels. Draw rows to label with `judgelib labels sample "
                "CONFIG --for dev`, after `judgelib run CONFIG --uncalibrated` if no day is judged "
                "yet. Or add your own with `judgelib labels import CONFIG FILE`, or on the "
                "labelling page of `judgelib serve CONFIG`."
            )
        return items

    def _judge(self, name: str, rubric: str | None) -> Judge:
        judge = current_judge(self._config, name)
        if rubric is None:
            return judge
        # As YAML would read it, so that the version is the same once it is in the config.
        return replace(judge, rubric=rubric.replace("\r\n", "\n").strip())


def align(
    config: Config,
    *,
    rubrics: Mapping[str, str] | None = None,
    max_per_schema: int | None = None,
    retry_unjudged: bool = False,
    baseline: str | None = None,
) -> AlignmentReport:
    """Judge the dev split, and report on it beside `baseline`, by default the version before."""
    aligner = Aligner(config)
    if baseline:  # first, so that a misspelt one costs no calls
        baseline = aligner.report(baseline).prompt_version
    run = aligner.run(rubrics=rubrics, max_per_schema=max_per_schema, retry_unjudged=retry_unjudged)
    log.info(f"Judged: {run.judged:,}. Unjudged: {run.failed:,}. Calls: {run.calls:,}.")
    return aligner.report(run.prompt_version, baseline=baseline)


def alignment_report(
    config: Config, version: str | None = None, *, baseline: str | None = None
) -> AlignmentReport:
    """Report on a version that `align` has tried, by default the last. Calls nothing."""
    return Aligner(config).report(version, baseline=baseline)
