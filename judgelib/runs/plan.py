"""What a run would do and cost. It calls nothing."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date

from judgelib.alignment.advice import advice_for
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.dates import Period, yesterday
from judgelib.days.look_up import PendingCalls
from judgelib.engine.executors.placement import Placement
from judgelib.engine.routes import Route
from judgelib.engine.session import Session
from judgelib.judge.prompt import enclose
from judgelib.judge.reply import UNSENT
from judgelib.judge.request import BYTES_PER_TOKEN
from judgelib.redaction.redactor import Found
from judgelib.runs.first_prompt import first_text
from judgelib.runs.run_plan import RunPlan
from judgelib.stats.advice import Advice
from judgelib.store.runs import RunRecord, read_runs

USUAL_OUTPUT_TOKENS = 100  # until a calibration has measured them


@dataclass
class CriterionPlan:
    """What a run would do for one criterion."""

    criterion: str
    judge_version: str
    is_calibrated: bool
    rows: int = 0
    sampled: int = 0
    empty: int = 0  # rows with no id or nothing to judge, or forgotten and with no verdict
    calls: int = 0
    cached: int = 0  # rows whose text is in the cache, or is also another row's
    input_tokens: int = 0
    output_tokens: int = 0
    system_prompt: str = ""
    user_prompt: str | None = None
    advice: Advice | None = None
    function: str | None = None
    function_calls: int = 0  # which are free, and no part of `calls`
    # By rule, in the samples of the days that are due. Null where none is, or without `redact`.
    redacted: dict[str, int] | None = None


@dataclass
class EndpointPlan:
    """What a run would send to one endpoint. Unknown figures are null, as in `Plan`."""

    base_url: str
    model: str
    criteria: list[str]
    calls: int
    usd: float | None
    seconds: float | None


@dataclass
class Plan:
    """What a run would do, cost and take."""

    days: int
    criteria: list[CriterionPlan] = field(default_factory=list)
    calls: int = 0
    usd: float | None = None  # null where the price is unknown
    seconds: float | None = None  # null where no limit is set and no run has been timed
    fits_budget: bool = True
    endpoints: list[EndpointPlan] = field(default_factory=list)  # which are called side by side


def plan(config: Config, first: date | str | None = None, last: date | str | None = None) -> Plan:
    """Predict a run of one day (by default yesterday), or of a range."""
    period = Period.of(first or yesterday(config.logs.timezone), last)
    with Session(config, Placement(engine="local")) as session:
        run_plan = RunPlan(session, period, "", uncalibrated=True)
        session.check_functions(config.criteria)
        result = predict(run_plan, raise_misread=True)
        for criterion, entry in zip(run_plan.criteria, result.criteria, strict=True):
            text = first_text(run_plan, criterion)
            entry.user_prompt = enclose(text) if text and not entry.function else text
        return result


def predict(run_plan: RunPlan, *, batch: bool = False, raise_misread: bool = False) -> Plan:
    """With `raise_misread`, a day on which the template fails is an error."""
    config, days = run_plan.session.config, len(run_plan.period)
    entries = {
        p: CriterionPlan(p.name, p.judge.version, bool(p.calibration), system_prompt=p.judge.prefix)
        for p in run_plan.criteria
    }
    for criterion, counted in run_plan.unchanged:
        entries[criterion].rows += counted.counts[0].n_rows
        entries[criterion].sampled += sum(counted.outcomes.values())
        entries[criterion].empty += sum(counted.outcomes.get(unsent, 0) for unsent in UNSENT)
    redacted: dict[ResolvedCriterion, Found] = defaultdict(Found)
    for due in run_plan.batches():
        if raise_misread and due.misread:
            raise due.misread[0][1]
        _add_calls(entries, due.pending)
        for criterion, found in due.pending.batch.redacted.items():
            redacted[criterion].update(found)
    for criterion, entry in entries.items():
        if criterion.judge.redact and criterion in redacted:
            entry.redacted = {rule: redacted[criterion][rule] for rule in criterion.judge.redact}
        entry.cached = entry.sampled - entry.empty - entry.calls
        if function := criterion.judge.function:
            entry.function, entry.function_calls = function, entry.calls
            entry.calls = entry.input_tokens = 0
        measured = criterion.calibration.output_tokens if criterion.calibration else 0
        entry.output_tokens = round(entry.calls * (measured or USUAL_OUTPUT_TOKENS))
        entry.advice = advice_for(
            config,
            criterion.name,
            criterion.judge.version,
            run_plan.publishers[criterion].calibrator,
            rows=entry.rows / days,
            sampled=entry.sampled / days,
        )
    result = Plan(days, list(entries.values()), sum(entry.calls for entry in entries.values()))
    _add_cost(result, run_plan.session, batch=batch)
    return result


def _add_calls(entries: dict[ResolvedCriterion, CriterionPlan], pending: PendingCalls) -> None:
    sizes = pending.left.tolist(), pending.sizes.tolist(), pending.forgotten.tolist()
    for sample, calls, size, forgotten in zip(pending.samples, *sizes, strict=True):
        entry = entries[sample.criterion]
        entry.rows += sample.n_rows
        entry.sampled += sample.n_sampled
        entry.empty += sample.n_unsent + forgotten
        entry.calls += calls
        overhead = len((entry.system_prompt + enclose("")).encode())
        entry.input_tokens += (size + calls * overhead) // BYTES_PER_TOKEN


def _add_cost(result: Plan, session: Session, *, batch: bool) -> None:
    timed = [] if batch else [run for run in read_runs(session.store, last=10) if not run.error]
    by_limiter: dict[str, float] = defaultdict(float)
    for route in session.routes:
        entries = [entry for entry in result.criteria if entry.criterion in route.criteria]
        calls = sum(entry.calls for entry in entries)
        prompt = sum(entry.input_tokens for entry in entries)
        output = sum(entry.output_tokens for entry in entries)
        usd, at_least_one = None, max(1, calls)
        if price := route.price and (route.price.in_batches() if batch else route.price):
            usd = calls * price.cost(prompt / at_least_one, output / at_least_one)
        seconds = None if batch else _seconds(route, calls, prompt + output, timed)
        by_limiter[route.limiter] += seconds or 0
        url, model = route.endpoint.base_url, route.endpoint.model
        result.endpoints.append(EndpointPlan(url, model, route.criteria, calls, usd, seconds))
    # An endpoint with nothing to do adds nothing that is unknown.
    called = [entry for entry in result.endpoints if entry.calls] or result.endpoints
    known = sum((entry.usd or 0 for entry in called), 0.0)
    result.usd = known if all(entry.usd is not None for entry in called) else None
    if all(entry.seconds is not None for entry in called):
        result.seconds = max(by_limiter.values(), default=None)
    result.fits_budget = result.calls <= session.allowance.calls and known <= session.allowance.usd


def _seconds(route: Route, calls: int, tokens: int, timed: list[RunRecord]) -> float | None:
    """By the endpoint's limits, else by the recent run that called it most."""
    rpm, tpm = route.endpoint.rpm, route.endpoint.tpm
    if rpm or tpm:
        return 60 * max(calls / rpm if rpm else 0, tokens / tpm if tpm else 0)
    paces = [
        (spend.calls, run.seconds)
        for run in timed
        for spend in run.spends()
        if spend.calls and spend.model in (None, route.endpoint.model)
    ]
    made, seconds = max(paces, default=(0, 0.0))
    return calls * seconds / made if made else None
