"""A run's access to its judges: where workers run, what they may spend, and when they stop."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import zip_longest
from typing import Self

from judgelib.config import Config
from judgelib.engine.control import RunControl
from judgelib.engine.executors.exchange import apply
from judgelib.engine.executors.executor import WORKERS_KEEP_DYING, BlocksLost, Executor
from judgelib.engine.executors.placement import Executors, Placement
from judgelib.engine.functions.process import check_function
from judgelib.engine.limits.budget import Allowance, Spend
from judgelib.engine.limits.limiter import POLL_SECONDS
from judgelib.engine.routes import Route, routes_of
from judgelib.engine.signals import stopping_on_signals
from judgelib.engine.work import (
    ChatJob,
    Failures,
    Feed,
    FunctionJob,
    Job,
    Progress,
    Shard,
    Target,
    deal,
)
from judgelib.errors import Interrupted, JudgelibError, LogsChanged, Stopped
from judgelib.judge.code import Code, read_code
from judgelib.judge.request import Connection
from judgelib.judge.stored import cache_of
from judgelib.store.bucket import Bucket
from judgelib.store.formats import unique_name
from judgelib.store.spend import SharedSpend, shared_budget_id
from judgelib.threads import repeating

log = logging.getLogger(__name__)

_FILES_TO_COMPACT = 256
_FRUITLESS_ROUNDS = 3
_SAVE_SPEND_SECONDS = 1.0
_FAULTS_SHOWN = 5
_USUAL_PROMPT, _USUAL_OUTPUT = 1000, 100  # tokens, only to weigh one price against another
_FUNCTIONS_LIMITER = "functions"  # it only tells their workers when to stop


class OutOfBudget(Stopped):
    """The budget does not cover the next call."""


def stops_every_job(error: Exception) -> bool:
    """Any other error stops only the endpoint or function that met it."""
    is_general = isinstance(error, Interrupted | LogsChanged | BlocksLost)
    return is_general or not isinstance(error, JudgelibError)


class Session:
    """One command's executor and budget, through which it makes all its calls."""

    def __init__(
        self,
        config: Config,
        placement: Placement | None = None,
        *,
        is_urgent: bool = True,
        control: RunControl | None = None,
    ) -> None:
        self._control, self._waits_for_replies = control or RunControl(), control is not None
        budget = config.budget
        self.config, self.store = config, Bucket(config.store)
        self.routes, self.spend = routes_of(config), Spend()
        self.advice = ""  # on rows that a setting keeps from being judged
        self.allowance = Allowance(
            math.inf if budget.max_calls is None else budget.max_calls,
            math.inf if budget.max_usd is None else budget.max_usd,
        )
        self._shared, self._saved_at = None, 0.0
        if (budget_id := shared_budget_id()) and self.allowance != Allowance():
            self._shared = SharedSpend(self.store, budget_id)
        self._used, self._used_by_others = Allowance(0, 0), Allowance(0, 0)
        self._is_urgent, self._id = is_urgent, unique_name()
        self._codes: dict[str, Code] = {}  # of the functions that are known to import
        self._faults: set[str] = set()
        limiters = {self._limiter(name) for name in config.criteria}
        self.executors = Executors(placement or Placement(), limiters)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._save_spend()
        self.executors.close()

    @property
    def executor(self) -> Executor:
        return self.executors.chosen

    def route(self, criterion: str) -> Route | None:
        """None for a function."""
        return next((route for route in self.routes if criterion in route.criteria), None)

    def check_functions(self, criteria: Collection[str]) -> None:
        """That each of these that is a function can be imported."""
        for name in criteria:
            if name not in self._codes and not self.route(name):
                check_function(code := read_code(self.config, name))
                self._codes[name] = code

    def jobs(
        self, targets: Sequence[Target], due: Collection[int], usual_outputs: Sequence[float] = ()
    ) -> list[Job]:
        """One for each function and endpoint that a `due` target needs, functions first.

        `usual_outputs` are each target's measured tokens. Before any call, every key is checked.
        """
        first: dict[str, str] = {}  # criteria that have one judge version share its replies
        groups: dict[Route | str, list[int]] = {}
        for number, (judge, *_) in enumerate(targets):
            name = first.setdefault(judge.version, judge.criterion)
            groups.setdefault(self.route(name) or name, []).append(number)
        groups = {key: own for key, own in groups.items() if not set(own).isdisjoint(due)}
        functions = [key for key in groups if isinstance(key, str)]
        routes = [key for key in groups if isinstance(key, Route)]
        self.check_functions(self.config.criteria if routes else functions)
        jobs: list[Job] = [self._function_job(name, targets, groups[name]) for name in functions]
        for route in routes:
            usual = max(usual_outputs[n] if usual_outputs else 0 for n in groups[route])
            jobs.append(self._chat_job(route, targets, groups[route], usual))
        return jobs

    def judge(
        self,
        jobs: Sequence[Job],
        pending: Callable[[Job], Feed],
        on_progress: Callable[[Progress], None],
    ) -> Failures:
        """Make all jobs' calls at once. `pending` is asked again if a worker leaves some."""
        files, ended = Counter[int](), Counter[int]()
        failures: Failures = {}
        due, unpaid, is_short, fruitless = list(jobs), dict[Job, int](), False, 0

        def note(progress: Progress) -> None:
            ended.update(progress.ended)
            self._control.advance(progress)
            files.update(progress.files)
            self._report_fault(progress.fault)
            for target in [t for t, count in files.items() if count >= _FILES_TO_COMPACT]:
                judge, partition, _ = jobs[0].targets[target]
                apply(self.executor, cache_of(self.store, judge).compact, [partition])
                del files[target]
            on_progress(progress)

        with self.spending() if any(isinstance(j, ChatJob) for j in jobs) else nullcontext():
            while feeds := {job: feed for job in due if len(feed := pending(job))}:
                self._control.stop_if_cancelled()
                self._control.total = self._control.total or sum(map(len, feeds.values()))
                due, before = list(feeds), len(feeds)
                # The last of a budget goes furthest in one worker's hands.
                feeds = {due[0]: feeds[due[0]]} if is_short else feeds
                shards = self._deal(feeds, 1 if is_short else self.executor.workers())
                had_it_all = sum(isinstance(s.job, ChatJob) for own in shards for s in own) == 1
                ended.clear()
                short = self._round(shards, note, failures)
                for job, feed in feeds.items():
                    left = len(feed) - sum(ended[target] for target in job.own)
                    if left and had_it_all and job in short and job not in failures:
                        unpaid[job] = left
                    if not left or job in failures or job in unpaid:
                        due.remove(job)
                is_short = bool(short) or (is_short and len(due) < before)
                fruitless = 0 if ended.total() or len(due) < before else fruitless + 1
                if fruitless >= _FRUITLESS_ROUNDS:
                    raise Stopped(WORKERS_KEEP_DYING)
        return failures | dict.fromkeys(unpaid, self.out_of_budget(sum(unpaid.values())))

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Runs that share a budget take turns, each with what the others have left of it."""
        if self._shared is None:
            yield
            return
        with self._shared.turn() as (calls, usd):
            known, self._used_by_others = self._used_by_others, Allowance(calls, usd)
            self.allowance.deduct(calls - known.calls, usd - known.usd)
            try:
                yield
            finally:
                self._save_spend()

    def out_of_budget(self, calls_left: int) -> Stopped:
        resume = "Raise the budget" if self._shared else "Run again to resume, or raise the budget"
        return OutOfBudget(
            f"The budget is used up after {self.spend.calls:,} calls and ${self.spend.usd:,.2f}, "
            f"with {calls_left:,} calls to go. {resume}."
        )

    def located(self, job: Job, error: JudgelibError) -> JudgelibError:
        """The error, with each setting that it names spelt as this job's criterion has it."""
        error.args = (self.config.with_own_keys(job.judge.criterion, str(error)),)
        return error

    def advise(self, job: Job, advice: str) -> None:
        advice = self.config.with_own_keys(job.judge.criterion, advice)
        if advice != self.advice:
            log.warning("Some rows are left for the next run. %s", advice)
            self.advice = advice

    def charge(self, job: Job | None, spend: Spend, forfeit: Allowance | None = None) -> None:
        """`forfeit` is what may have been spent as well."""
        self.spend += spend
        if route := job and self.route(job.judge.criterion):
            route.spend += spend
        for used in filter(None, (Allowance(spend.calls, spend.usd), forfeit)):
            self.allowance.deduct(used.calls, used.usd)
            self._used.calls += used.calls if math.isfinite(used.calls) else 0
            self._used.usd += used.usd if math.isfinite(used.usd) else 0
        if time.monotonic() - self._saved_at >= _SAVE_SPEND_SECONDS:
            self._save_spend()

    def _save_spend(self) -> None:
        if self._shared and self.spend.calls:
            with suppress(JudgelibError):  # storing the replies will report a failing store
                self._shared.save(self._used.calls, self._used.usd)
            self._saved_at = time.monotonic()

    def _limiter(self, criterion: str) -> str:
        return route.limiter if (route := self.route(criterion)) else _FUNCTIONS_LIMITER

    @cached_property
    def _connections(self) -> dict[Route, Connection]:
        return {route: route.connect(self.config) for route in self.routes}

    def _chat_job(
        self, route: Route, targets: Sequence[Target], own: list[int], usual_output: float
    ) -> ChatJob:
        return ChatJob(
            targets,
            self.store,
            self._connections[route],
            route.price,
            usual_output,
            is_proven=usual_output > 0,
            waits_for_replies=self._waits_for_replies,
            own=own,
            limiter=route.limiter,
            limits=route.limits._replace(is_urgent=self._is_urgent, run=self._id),
        )

    def _function_job(self, name: str, targets: Sequence[Target], own: list[int]) -> FunctionJob:
        code, timeout = self._codes[name], self.config.criteria[name].timeout
        if any(targets[number].judge.source != code.digest for number in own):
            raise Stopped(f"The code of {code.function} has just changed. Run the command again.")
        return FunctionJob(targets, self.store, code, timeout, own=own, limiter=_FUNCTIONS_LIMITER)

    def _report_fault(self, fault: str) -> None:
        if fault and fault not in self._faults and len(self._faults) < _FAULTS_SHOWN:
            log.warning("Some rows are unjudged: %s", fault)
            self._faults.add(fault)

    def _deal(self, feeds: Mapping[Job, Feed], workers: int) -> list[list[Shard]]:
        """Each job's shards, with their parts of the budget."""
        paid = {job: len(feed) for job, feed in feeds.items() if isinstance(job, ChatJob)}
        usd = [
            calls * job.price.cost(_USUAL_PROMPT, job.usual_output or _USUAL_OUTPUT)
            if job.price
            else 0
            for job, calls in paid.items()
        ]
        parts = self.allowance.divide(list(paid.values()), usd)
        allowances: dict[Job, Allowance] = dict(zip(paid, parts, strict=True))
        return [
            deal(
                unique_name(), job, feed, allowances[job], min(workers, job.limits.max_concurrency)
            )
            if job in allowances
            else deal(unique_name(), job, feed, Allowance(0, 0), workers)
            for job, feed in feeds.items()
        ]

    def _round(
        self, shards: list[list[Shard]], note: Callable[[Progress], None], failures: Failures
    ) -> set[Job]:
        """Run shards to their end, even after an error. Returns the jobs whose budget ran short."""
        jobs = {own[0].job_id: own[0].job for own in shards}
        groups = [list(filter(None, group)) for group in zip_longest(*shards)]
        errors: list[Exception] = []
        short: set[Job] = set()

        def heartbeat(*, is_over: bool = False) -> None:
            is_over = is_over or bool(errors) or self._control.is_cancelled
            for job_id, job in jobs.items():
                self.executor.heartbeat(job_id, job, is_over or job in failures)

        with (
            stopping_on_signals(errors),
            repeating(heartbeat, POLL_SECONDS),
            closing(self.executor.run_workers(groups)) as reports,
        ):
            heartbeat()
            for progress in reports:
                job, error = jobs.get(progress.job_id), progress.error
                self.charge(job, progress.spend, progress.forfeit)
                if job and progress.out_of_budget:
                    short.add(job)
                if job and progress.advice:
                    self.advise(job, progress.advice)
                try:
                    note(progress)
                except JudgelibError as fault:
                    errors.append(fault)
                if job and isinstance(error, JudgelibError) and not stops_every_job(error):
                    failures.setdefault(job, self.located(job, error))
                elif error:
                    errors.append(error)
                if self._control.is_past_grace:
                    break
        heartbeat(is_over=True)
        if errors:
            raise errors[0]
        self._control.stop_if_cancelled()
        return short
