"""Judging known items again, past the cache, to see whether the judge has moved."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import chain, compress

from judgelib import gate
from judgelib.alignment.cost import dollars, usd_per_1000_rows
from judgelib.alignment.judges import current_judge, identity_of
from judgelib.alignment.judging import ItemVerdicts, judge_items, local_session
from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.engine.limits.budget import Spend
from judgelib.engine.limits.caps import LEAST_CAP
from judgelib.engine.session import OutOfBudget, Session
from judgelib.errors import InputError, Interrupted, JudgelibError, Stopped
from judgelib.judge.prompt import Judge
from judgelib.judge.providers import find_provider
from judgelib.judge.reply import Verdict
from judgelib.judge.request import RequestBuilder
from judgelib.judge.stored import Identity, cache_of
from judgelib.labels.draws import drawn_labels
from judgelib.labels.store import LabelledItem, LabelStore
from judgelib.labels.votes import in_order
from judgelib.metrics.restate import restate
from judgelib.questions.periods import keep_periods
from judgelib.questions.query import Query
from judgelib.questions.slices import Slicing
from judgelib.stats.drift import DriftTest, drift_test, label_drift_test
from judgelib.store.bucket import Bucket
from judgelib.store.cache import DRIFT, GOLD
from judgelib.store.calibrations import latest_calibration, usual_models
from judgelib.store.drifts import DriftCheck, last_clean, open_move, save_drift, save_ended_move
from judgelib.store.formats import digest, unique_name
from judgelib.store.leases import in_use
from judgelib.store.metrics import published_days

log = logging.getLogger(__name__)

FALSE_DRIFTS = 0.01  # the share of checks that flag an unmoved judge, over all the criteria
USUAL_ITEMS = 200
_OPENING_ITEMS = 10  # judged first, to learn the model's name, and the price of a call
_CALLS_AN_ITEM = 2.5  # two, and room for dearer ones and for retries
_RETURNED_ABOVE = 0.1  # the p-value from which a judge that had moved counts as back
_NOT_CHECKED = "known items got no reply, so drift is not checked"

_Verdicts = Sequence[Verdict]  # an item's stored verdict, and its two fresh ones


@dataclass(frozen=True)
class Drift:
    """The result of a drift check, for each criterion."""

    criteria: list[DriftCheck]
    spend: Spend
    marked: dict[str, list[date]] = field(default_factory=dict)  # days now `judge_moved`

    @property
    def has_moved(self) -> bool:
        return any(check.has_moved for check in self.criteria)


def check_drift(config: Config, *, max_items: int = USUAL_ITEMS) -> Drift:
    """Test two fresh verdicts on each known item against its stored one.

    The result is stored. If the judge has moved, days judged since its last clean check are marked.
    """
    session = local_session(config)
    with in_use(session.store):
        drift, stops = check_in_session(session, max_items)
    failure = stops.pop(0) if stops and not drift.has_moved else None
    for stop in stops:
        log.warning("%s", stop)
    if failure:
        log_findings(drift)
        raise failure
    if not drift.criteria:
        raise InputError(
            "This judge has judged no labelled item, so there is nothing to check for drift. Draw "
            "labels with `judgelib labels sample CONFIG`, after a run with --uncalibrated. If you "
            "have some, run `judgelib calibrate CONFIG`."
        )
    return drift


def log_findings(drift: Drift) -> None:
    for check in drift.criteria:
        level = logging.WARNING if check.has_moved else logging.INFO
        log.log(level, "Drift check of %s: %s", check.criterion, check.finding)


def check_in_session(
    session: Session, max_items: int = USUAL_ITEMS
) -> tuple[Drift, list[JudgelibError]]:
    """The checks that were finished, and what stopped each of the others.

    A criterion gets as many items as its part of the budget pays for. One with no known item is
    left out.
    """
    config, labels = session.config, LabelStore(session.store, session.config)
    judges = {name: current_judge(config, name) for name in config.criteria}
    most = dict.fromkeys(judges, max_items)
    paid = [name for name, judge in judges.items() if not judge.function]
    if paid and config.budget.max_calls is not None:  # with room for a first verdict, and retries
        affordable = max(1, config.budget.max_calls // (4 * len(paid)))
        most |= dict.fromkeys(paid, min(max_items, affordable))

    checkers = {}
    for name, judge in judges.items():
        if (checker := _Checker(session, labels, name, judge, most[name])).has_items:
            checkers[name] = checker
        else:
            log.info(
                "%r has no labelled item with a verdict, so it is not checked for drift.", name
            )
    due, stops = _affordable(list(checkers.values()), session.allowance.usd)
    checks, marked = dict[_Checker, DriftCheck](), {}
    for number, checker in enumerate(due):
        try:
            check = checks[checker] = checker.check(_part(due[number:], session.allowance.usd))
        except Interrupted:
            raise
        except (InputError, Stopped) as stop:  # the other criteria are still checked
            stops.append(checker.unchecked(stop))
            continue
        if days := _mark_days(session.store, check):
            marked[check.criterion] = days
            keep_periods(Query(config, check.criterion, Slicing(), labels), days)
    finished = [checker.add_first_verdicts(check) for checker, check in checks.items()]
    return Drift(finished, session.spend, marked), stops


def _affordable(checkers: list[_Checker], usd: float) -> tuple[list[_Checker], list[JudgelibError]]:
    """Less the dearest, if the smallest checks cost too much: a part of one is paid for in vain."""
    due, stops = list(checkers), list[JudgelibError]()
    while due and _least_usd(due) > usd:
        due.remove(dearest := max(due, key=lambda checker: _least_usd([checker])))
        stops.append(
            Stopped(
                f"{dearest.name!r} is not checked for drift. The smallest check of all criteria "
                f"needs about {dollars(_least_usd(checkers))}, and has {dollars(usd)}. "
                "Raise budget.max_usd."
            )
        )
    return due, stops


def _least_usd(checkers: list[_Checker]) -> float:
    items = sum(min(_OPENING_ITEMS, len(c.items)) * c.call_usd for c in checkers)
    return items * _CALLS_AN_ITEM + max(checker.reserve_usd for checker in checkers)


def _part(waiting: list[_Checker], usd: float) -> float:
    """The first one's dollars: by the price of a call, so that each gets as many items."""
    own, paid = waiting[0], [checker for checker in waiting if checker.reserve_usd]
    if own not in paid:
        return math.inf
    usd -= max(checker.reserve_usd for checker in paid)
    if all(checker.call_usd for checker in paid):
        return usd * own.call_usd / sum(checker.call_usd for checker in paid)
    return usd / len(paid)


class _Checker:
    """One criterion's check."""

    def __init__(
        self, session: Session, labels: LabelStore, name: str, judge: Judge, max_items: int
    ) -> None:
        self._session, self._labels, self.name, self._judge = session, labels, name, judge
        self._max_items, self._criterion = max_items, session.config.criteria[name]
        self._identity = identity_of(session.store, name, judge.version)
        self._fresh = [f"{DRIFT}/{unique_name()}" for _ in range(2)]
        self._open = _distinct(judge, chain(self._split("dev"), self._split("train")))[:max_items]

    @property
    def has_items(self) -> bool:
        return bool(self._open or self._held_out)

    @cached_property
    def _held_out(self) -> list[LabelledItem]:
        """Test items and then drawn ones, the oldest draw first, since its verdicts are oldest.

        Only those that have a verdict: a first one would change the calibration.
        """
        rows = chain(*drawn_labels(self._labels, self.name, self._criterion))
        drawn = (LabelledItem(row.item, row.label, 1.0) for row in rows if row.label)
        golds = _distinct(self._judge, chain(self._split("test"), drawn))
        return self._with_verdicts(golds, datetime.now(UTC))[: self._max_items]

    def _split(self, split: str) -> list[LabelledItem]:
        """In an order that holds from night to night."""
        labelled = self._labels.labelled_items(self.name, self._criterion, split)
        return sorted(labelled, key=lambda gold: digest(gold.item.id))

    @cached_property
    def items(self) -> list[LabelledItem]:
        """Those to judge again."""
        # A verdict given since the judge was last seen as it was may be the moved judge's own.
        known = self._with_verdicts(self._open, self._last_seen_unmoved())
        if known and 2 * len(known) >= len(self._open):
            return known
        return self._held_out or self._open

    @cached_property
    def call_usd(self) -> float:
        """What the stored replies cost. It is 0 where they do not say, or no budget asks."""
        if not self.reserve_usd:
            return 0.0
        bodies = self._ask(self.items, call=False).bodies
        return (usd_per_1000_rows(self._session.config.endpoint_of(self.name), bodies) or 0) / 1000

    @cached_property
    def reserve_usd(self) -> float:
        """What must be left of `max_usd` for the longest item's call to be sent."""
        route = self._session.route(self.name)
        if not (route and route.price) or self._session.config.budget.max_usd is None:
            return 0.0
        endpoint = route.endpoint
        builder = RequestBuilder(self._judge, find_provider(endpoint.provider, endpoint.base_url))
        texts = (self._judge.render_item(gold.item.fields) or "" for gold in self.items)
        per_byte, per_token = route.price.dearest(size := max(len(builder.body(t)) for t in texts))
        return size * per_byte + (builder.output_cap or LEAST_CAP) * builder.choices * per_token

    def check(self, usd: float) -> DriftCheck:
        store, version = self._session.store, self._judge.version
        check = self._judge_again(self.items, usd)
        if (move := open_move(store, version)) and not check.has_moved:
            # A check that is too small to see the move, or that nearly does, shows no return.
            is_back = 2 * check.test.items >= move.items and check.test.p_value > _RETURNED_ABOVE
            check = replace(check, has_moved=move.is_silent and not is_back)
            if not check.has_moved:
                save_ended_move(store, version, replace(move, ended_at=check.checked_at))
        save_drift(store, check)
        for partition in self._fresh:
            cache_of(store, self._judge).drop(partition)
        return check

    def unchecked(self, stop: JudgelibError) -> JudgelibError:
        """A check starts anew each time, so a second run would not resume it."""
        if isinstance(stop, OutOfBudget):
            return Stopped(
                f"The budget ran out, so {self.name!r} is not checked for drift. Raise it."
            )
        return stop

    def add_first_verdicts(self, check: DriftCheck) -> DriftCheck:
        """To compare with next time. They get what the checks have left of the budget."""
        try:
            if check.has_moved or not self._ask(self._open).bought:
                return check
        except Interrupted:
            raise
        except (InputError, Stopped) as stop:
            log.warning("Some labelled items of %r have no verdict yet. %s", self.name, stop)
            return check
        check = replace(check, covers_until=datetime.now(UTC))
        save_drift(self._session.store, check)
        return check

    def _judge_again(self, golds: list[LabelledItem], usd: float) -> DriftCheck:
        spent = self._session.spend.usd
        opening = self._ask(golds[:_OPENING_ITEMS], self._fresh[0]).verdicts
        if all(self._identity.is_other_model(v.model) for v in filter(None, opening)):
            golds = golds[:_OPENING_ITEMS]  # the rest would only say the same
        if (per_call := (self._session.spend.usd - spent) / len(opening)) > 0:
            affordable = min(len(golds), usd / per_call / _CALLS_AN_ITEM)
            golds = golds[: max(len(opening), int(affordable))]
        partitions = GOLD, *self._fresh
        try:
            rounds = [self._ask(golds, partition) for partition in partitions]
            verdicts = [list(filter(None, found.verdicts)) for found in rounds]
            for found, replies in zip(rounds, verdicts, strict=True):
                gate.require_replies(replies, sum(found.waiting), _NOT_CHECKED)
        except Stopped as stop:  # a part of a check can show a move, but never that there is none
            stored = (self._ask(golds, partition, call=False).verdicts for partition in partitions)
            triples = ([v for v in three if v and v.label] for three in zip(*stored, strict=True))
            items = [item for item in zip(golds, triples, strict=True) if len(item[1]) == 3]
            can_compare = items and not isinstance(stop, Interrupted)
            if can_compare and (check := self._compare(items)).has_moved:
                return check
            raise
        return self._compare(list(zip(golds, zip(*verdicts, strict=True), strict=True)))

    def _compare(self, items: Sequence[tuple[LabelledItem, _Verdicts]]) -> DriftCheck:
        config, name = self._session.config, self.name
        # Where there is a calibration it alone says which model is right: a stored verdict may
        # date from after the change.
        stored = usual_models(verdicts[0].model for _, verdicts in items)
        expected = Identity(self._identity.models or tuple(stored))
        fresh = [v.model for _, verdicts in items for v in verdicts[1:] if v.label]
        others = [model for model in fresh if model and expected.is_other_model(model)]
        new_models = sorted(set(others)) if gate.is_most(len(others), len(fresh)) else []
        known = [
            [*labels, gold.label]
            for gold, verdicts in items
            if len(labels := [v.label for v in verdicts if v.label]) == len(verdicts)
            if new_models or not any(expected.is_other_model(v.model) for v in verdicts)
        ]
        left_out = len(items) - len(known)
        if gate.is_most(left_out, len(items)):
            raise Stopped(
                f"Only {len(known)} of {len(items)} known items of {name!r} got all their "
                "verdicts, so drift is not checked. Check the endpoint, and run again."
            )
        test = _test(self._criterion, known)
        has_moved = bool(new_models) or test.p_value < FALSE_DRIFTS / len(config.criteria)
        now = datetime.now(UTC)
        return DriftCheck(name, self._judge.version, now, has_moved, test, left_out, new_models)

    def _ask(
        self,
        golds: list[LabelledItem],
        partition: str = GOLD,
        *,
        call: bool = True,
        until: datetime | None = None,
    ) -> ItemVerdicts:
        """Whichever model they name, since that is one of the things to find out."""
        later = [(until, datetime.now(UTC))] if until else []
        identity = Identity((), (*self._identity.other_periods, *later))
        return judge_items(
            self._session.config,
            [(self._judge, gold.item) for gold in golds],
            call=call,
            partition=partition,
            identities={self._judge.version: identity},
            session=self._session,
        )

    def _with_verdicts(self, golds: list[LabelledItem], until: datetime) -> list[LabelledItem]:
        return list(compress(golds, self._ask(golds, call=False, until=until).verdicts))

    def _last_seen_unmoved(self) -> datetime:
        store, version = self._session.store, self._judge.version
        calibration = latest_calibration(store, self.name, version)
        measured_at = calibration.measured_at if calibration else datetime.now(UTC)
        return max(measured_at, last_clean(store, version))


def _test(criterion: Criterion, items: list[list[str]]) -> DriftTest:
    """Of passes, and of labels where those say more. Of two, the surer counts (Bonferroni).

    Noise between labels on one side would hide a few flips across it, so both are needed.
    """
    tests = []
    if criterion.passing:
        applicable = [item for item in items if all(map(criterion.side_of, item))]
        passes = ([item[n] in criterion.passing for item in applicable] for n in range(4))
        tests.append(drift_test(*passes))
    if len(criterion.labels) > 2:
        tests.append(label_drift_test(items, in_order(criterion)))
    surest = min(tests, key=lambda test: test.p_value)
    return replace(surest, p_value=min(1.0, len(tests) * surest.p_value))


def _mark_days(store: Bucket, check: DriftCheck) -> list[date]:
    run_id, marked = unique_name(), []
    for day in published_days(store) if check.has_moved else ():
        current = restate(store, day, check.criterion, run_id)
        if current and current.publication.run_id == run_id:
            marked += [day] if current.publication.basis.has_judge_moved else []
    return marked[::-1]


def _distinct(judge: Judge, labelled: Iterable[LabelledItem]) -> list[LabelledItem]:
    """Each text once. Few-shot examples are left out: their label is in the prompt."""
    seen: set[str | None] = {None, "", *(text for text, _ in judge.examples)}
    golds = []
    for gold in labelled:
        if (text := judge.render_item(gold.item.fields)) not in seen:
            seen.add(text)
            golds.append(gold)
    return golds
