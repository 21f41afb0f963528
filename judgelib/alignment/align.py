"""Judging the dev split, to see where the judge and the human labels part."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

import msgspec

from judgelib import gate
from judgelib.alignment.cost import usd_per_1000_rows
from judgelib.alignment.history import DevVerdict, History, StoredRun, TriedJudge
from judgelib.alignment.judges import current_judge, identity_of, save_judge
from judgelib.alignment.judging import judge_items, local_session
from judgelib.alignment.report_service import Reports
from judgelib.alignment.report_types import AlignmentReport
from judgelib.config import Config
from judgelib.engine.control import RunControl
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


class RunRequest(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """What to judge the dev split with. The fields are those of `align`."""

    rubrics: dict[str, str] | None = None
    max_per_schema: int | None = None
    retry_unjudged: bool = False
    made_from: str | None = None


@dataclass(frozen=True)
class AlignmentRun:
    """What one run on the dev split judged, and the calls that it took."""

    prompt_version: str
    judged: int
    failed: int  # items that got no verdict
    calls: int


class Aligner:
    """One run on the dev split. Making it checks the request, and calls nothing."""

    def __init__(self, config: Config, request: RunRequest) -> None:
        self._config, self._store = config, Bucket(config.store)
        self._history, self._origin = History(self._store), None
        if request.max_per_schema is not None and request.max_per_schema < 1:
            raise InputError(f"max_per_schema must be 1 or more, not {request.max_per_schema}.")
        if request.made_from:
            self._history.refresh()
            self._origin = self._history.find(request.made_from)
        # With every rubric spelt out, two requests for the same work are equal.
        self.request = msgspec.structs.replace(
            request,
            rubrics=self._rubrics(request.rubrics or {}),
            made_from=self._origin.prompt_version if self._origin else None,
        )
        is_retry = request.retry_unjudged and self.request.rubrics == self._rubrics({})
        self._retried = self._origin if is_retry else None

    def run(self, control: RunControl | None = None) -> AlignmentRun:
        """Judge the dev items of each criterion, and keep the version in the history."""
        with in_use(self._store):
            items = self._dev_items()
            judges = {name: self._judge(name) for name in items}
            if self._retried:
                items = self._items_of(self._retried, judges, items)
            requests = [(judges[name], item) for name in items for item in items[name]]
            identities = {
                j.version: identity_of(self._store, n, j.version) for n, j in judges.items()
            }
            result = judge_items(
                self._config,
                requests,
                retry_unjudged=self.request.retry_unjudged,
                identities=identities,
                session=local_session(self._config, control),
            )
            verdicts, waiting, tried = filter(None, result.verdicts), iter(result.waiting), {}
            bodies = iter(result.bodies)
            for name in items:
                judge, own = judges[name], list(islice(verdicts, len(items[name])))
                gate.require_replies(own, sum(islice(waiting, len(own))), _NOT_RATED)
                by_item = {
                    item.id: DevVerdict(v.outcome, v.label, v.confidence, v.reasoning)
                    for item, v in zip(items[name], own, strict=True)
                }
                model, endpoint = judge.function or judge.model, self._config.endpoint_of(name)
                cost = usd_per_1000_rows(endpoint, list(islice(bodies, len(own))))
                address = endpoint.base_url if endpoint else ""
                tried[name] = TriedJudge(judge.version, judge.rubric, model, by_item, cost, address)
                save_judge(self._store, judge)  # a run that was stopped may have bought every reply
            if control:
                control.commit()
            version = self._history.add(tried, self.request.made_from)
        judged = sum(bool(verdict and verdict.label) for verdict in result.verdicts)
        return AlignmentRun(version, judged, len(requests) - judged, result.spend.calls)

    def _rubrics(self, edits: Mapping[str, str]) -> dict[str, str]:
        """Each as edited, else as in the version that this is made from, else as configured."""
        for name, rubric in edits.items():
            if self._config.criterion(name).function:
                raise InputError(f"{name} is judged by a function, which only the config can set.")
            if not rubric.strip():
                raise InputError(f"The rubric for {name} is blank. Leave it out, or write one.")
        tried = self._origin.judges if self._origin else {}
        rubrics = {name: own.rubric for name, own in tried.items() if own.rubric}
        # As YAML would read it, so that the version is the same once it is in the config.
        rubrics |= {name: rubric.replace("\r\n", "\n") for name, rubric in edits.items()}
        return {
            name: rubrics.get(name, criterion.rubric).strip()
            for name, criterion in self._config.criteria.items()
            if not criterion.function
        }

    def _judge(self, name: str) -> Judge:
        rubric = (self.request.rubrics or {}).get(name, "")
        return replace(current_judge(self._config, name), rubric=rubric)

    def _dev_items(self) -> dict[str, list[Item]]:
        """Tied ones too: their verdicts say what they could do, and count once they are settled."""
        # Not a server's shared store, which `prepare` would keep from its labellers for seconds.
        labels, items = LabelStore(self._store, self._config), {}
        for name, criterion in self._config.criteria.items():
            if labels.labelled_items(name, criterion, "dev"):
                prepare(self._config, labels, name)
                states = labels.item_states(name, criterion)
                dev = sorted(id_ for id_, state in states.items() if state.split == "dev")
                if limit := self.request.max_per_schema:
                    # By hash, so that every version meets the same fair share of the items.
                    dev = sorted(dev, key=digest)[:limit]
                items[name] = [labels.items[id_] for id_ in dev]
        if not items:
            raise InputError(
                "The dev split has no labels. Draw rows to label with `judgelib labels sample "
                "CONFIG --for dev`, after `judgelib run CONFIG --uncalibrated` if no day is judged "
                "yet. Or add your own with `judgelib labels import CONFIG FILE`, or on the "
                "labelling page of `judgelib serve CONFIG`."
            )
        return items

    def _items_of(
        self, run: StoredRun, judges: Mapping[str, Judge], items: Mapping[str, list[Item]]
    ) -> dict[str, list[Item]]:
        """Those that a version has met, so that retrying it asks about no others."""
        met = {}
        for name, tried in run.judges.items():
            if name not in judges or judges[name].version != tried.version:
                raise InputError(
                    f"{run.prompt_version} cannot be retried, since more than the rubric of {name} "
                    "has changed. Adopt that version first, or run the config's judge."
                )
            known = self._history.verdicts[tried.version]
            met[name] = [item for item in items[name] if item.id in known]
        return met


def align(
    config: Config,
    *,
    rubrics: Mapping[str, str] | None = None,
    made_from: str | None = None,
    max_per_schema: int | None = None,
    retry_unjudged: bool = False,
    baseline: str | None = None,
) -> AlignmentReport:
    """Judge the dev split, and report on it beside `baseline` or the version it was made from.

    `rubrics` tries other wording, by criterion; the nightly judge stays that of the config. The
    other rubrics are those of the version `made_from`, if one is named. With that version and no
    new wording, `retry_unjudged` asks about nothing but its items that have no verdict.
    """
    request = RunRequest(dict(rubrics or {}), max_per_schema, retry_unjudged, made_from)
    aligner, reports = Aligner(config, request), Reports(config)
    if baseline:  # first, so that a misspelt one costs no calls
        baseline = reports.find(baseline)
    run = aligner.run()
    log.info(f"Judged: {run.judged:,}. Unjudged: {run.failed:,}. Calls: {run.calls:,}.")
    if not baseline and aligner.request.made_from != run.prompt_version:
        baseline = aligner.request.made_from  # a version that is not new may have another origin
    return reports.report(run.prompt_version, baseline)


def alignment_report(
    config: Config, version: str | None = None, *, baseline: str | None = None
) -> AlignmentReport:
    """Report on a version that `align` has tried, by default the last. Calls nothing."""
    return Reports(config).report(version, baseline)
