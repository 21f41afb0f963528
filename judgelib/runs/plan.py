"""What a run would do and cost. It calls nothing."""

from dataclasses import dataclass, field
from datetime import date

from judgelib.alignment.advice import advice_for
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.dates import Period, yesterday
from judgelib.days.look_up import PendingCalls
from judgelib.engine.executors.placement import Placement
from judgelib.engine.session import Session
from judgelib.judge.prompt import enclose
from judgelib.judge.reply import UNSENT
from judgelib.judge.request import BYTES_PER_TOKEN
from judgelib.runs.first_prompt import first_text
from judgelib.runs.run_plan import RunPlan
from judgelib.stats.advice import Advice
from judgelib.store.runs import read_runs

USUAL_OUTPUT_TOKENS = 100  # until a calibration has measured them


@dataclass
class CriterionPlan:
    """What a run would do for one criterion."""

    criterion: str
    judge_version: str
    is_calibrated: bool
    rows: int = 0
    sampled: int = 0
    empty: int = 0  # rows with no id or nothing to judge
    calls: int = 0
    cached: int = 0  # rows whose text is in the cache, or is also another row's
    input_tokens: int = 0
    output_tokens: int = 0
    system_prompt: str = ""
    user_prompt: str | None = None
    advice: Advice | None = None


@dataclass
class Plan:
    """What a run would do, cost and take."""

    days: int
    criteria: list[CriterionPlan] = field(default_factory=list)
    calls: int = 0
    usd: float | None = None  # null where the price is unknown
    seconds: float | None = None  # null where no limit is set and no run has been timed
    fits_budget: bool = True


def plan(config: Config, first: date | str | None = None, last: date | str | None = None) -> Plan:
    """Predict a run of one day (by default yesterday), or of a range."""
    period = Period.of(first or yesterday(config.logs.timezone), last)
    with Session(config, Placement(engine="local")) as session:
        run_plan = RunPlan(session, period, "", uncalibrated=True)
        result = predict(run_plan, raise_misread=True)
        for criterion, entry in zip(run_plan.criteria, result.criteria, strict=True):
            entry.user_prompt = (text := first_text(run_plan, criterion)) and enclose(text)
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
    for due in run_plan.batches():
        if raise_misread and due.misread:
            raise due.misread[0][1]
        _add_calls(entries, due.pending)
    for criterion, entry in entries.items():
        entry.cached = entry.sampled - entry.empty - entry.calls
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
    sizes = pending.left.tolist(), pending.sizes.tolist()
    for sample, calls, size in zip(pending.samples, *sizes, strict=True):
        entry = entries[sample.criterion]
        entry.rows += sample.n_rows
        entry.sampled += sample.n_sampled
        entry.empty += sample.n_unsent
        entry.calls += calls
        overhead = len((entry.system_prompt + enclose("")).encode())
        entry.input_tokens += (size + calls * overhead) // BYTES_PER_TOKEN


def _add_cost(result: Plan, session: Session, *, batch: bool) -> None:
    endpoint = session.config.endpoint
    prompt = sum(entry.input_tokens for entry in result.criteria)
    output = sum(entry.output_tokens for entry in result.criteria)
    if price := session.price and (session.price.in_batches() if batch else session.price):
        calls = max(1, result.calls)
        result.usd = calls * price.cost(prompt / calls, output / calls)
    allowance = session.allowance
    result.fits_budget = result.calls <= allowance.calls and (result.usd or 0) <= allowance.usd
    bounds = [result.calls / endpoint.rpm * 60] if endpoint.rpm else []
    bounds += [(prompt + output) / endpoint.tpm * 60] if endpoint.tpm else []
    timed = [run for run in read_runs(session.store, last=10) if run.calls and not run.error]
    if timed and not bounds:
        longest = max(timed, key=lambda run: run.calls)
        bounds.append(result.calls * longest.seconds / longest.calls)
    result.seconds = max(bounds) if bounds and not batch else None
