"""A verdict for each row of some files, by the stages that a day goes through after sampling."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from judgelib import gate
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.days.batch import DayBatch, SampledRows, with_keys
from judgelib.days.count import RepliesMissing
from judgelib.days.fragments import FragmentGroups
from judgelib.days.keys import Texts
from judgelib.days.look_up import PendingCalls
from judgelib.days.verdicts import REPLY_COLUMNS, AlikeRows, Breakdowns, Summary, add_verdicts
from judgelib.engine.executors.exchange import load
from judgelib.engine.progress import Meter
from judgelib.engine.session import Session
from judgelib.engine.work import Progress
from judgelib.errors import Stopped
from judgelib.logs.traces import PLACE_IN_LOGS
from judgelib.questions.check.checked_file import ANY_DAY, CheckedFile
from judgelib.store.drifts import EVER
from judgelib.store.leases import lease

_UNCOUNTED = Breakdowns({}, [], is_clustered=True)


class JudgedFile(NamedTuple):
    """One criterion's verdicts on a file."""

    file: CheckedFile
    rows: pl.DataFrame  # its index, with each row's key, outcome, label and reasoning
    outcomes: list[AlikeRows]

    @property
    def bought_until(self) -> datetime:
        return max((own.newest for own in self.outcomes if own.newest), default=EVER)

    @property
    def models(self) -> list[str]:
        return sorted({own.model for own in self.outcomes if own.model is not None})


def judge_files(
    session: Session,
    files: Sequence[CheckedFile],
    criteria: Sequence[ResolvedCriterion],
    *,
    retry_unjudged: bool,
) -> list[list[JudgedFile]]:
    """For each file, and each criterion. All are read before the first call."""
    batches = [_keyed(session, file, criteria) for file in files]
    judged, answered = [], 0
    retry_before = datetime.now(UTC) if retry_unjudged else None
    for file, batch in zip(files, batches, strict=True):
        pending = PendingCalls(session, batch, batch.samples, retry_before, is_check=True)
        answered += _call(session, pending) if len(pending) else 0
        judged.append(list(_verdicts(file, pending)))
    for own in (own for of_file in judged for own in of_file):
        _require_replies(own, is_endpoint_up=answered > 0)
    return judged


def _keyed(session: Session, file: CheckedFile, criteria: Sequence[ResolvedCriterion]) -> DayBatch:
    executor = session.executor
    groups = FragmentGroups(
        file.fragments, executor.cpus(), len(criteria), bool(session.config.logs.group)
    )
    samples = [SampledRows(ANY_DAY, own, n, n_sampled=len(file)) for n, own in enumerate(criteria)]
    index = file.index.select(
        "row", PLACE_IN_LOGS, "is_forgotten", id=row_name(), weight=pl.lit(1.0)
    )

    def sample(number: int) -> Iterator[pl.DataFrame]:
        yield index.with_columns(sample=pl.lit(number, pl.UInt32))

    rows = groups.exchange(executor, sample, range(len(samples)))[1]
    texts = Texts([criterion.judge for criterion in criteria], file.text_columns)
    batch = with_keys(executor, samples, groups, texts, rows)
    if error := next(filter(None, (own.read_error(file.path) for own in samples)), None):
        raise error
    return batch


def row_name() -> pl.Expr:
    return pl.coalesce(pl.when(is_forgotten=False).then("id"), pl.format("row {}", "row"))


def _call(session: Session, pending: PendingCalls) -> int:
    """Returns how many texts were answered."""
    answered = 0

    def note(progress: Progress) -> None:
        nonlocal answered
        answered += progress.ended.total() - len(progress.unanswered)
        pending.note(progress)
        meter.advance(progress)

    calibrations = (sample.criterion.calibration for sample in pending.samples)
    outputs = [own.output_tokens if own else 0 for own in calibrations]
    jobs = session.jobs(pending.targets, set(pending.left.nonzero()[0]), outputs)
    with lease(session.store, pending.lease_names):
        pending.feed()  # the check that held the lease may have made some of the calls
        with Meter(len(pending)) as meter:
            failures = session.judge(jobs, pending.feed_of, note)
    if failures:
        raise next(iter(failures.values()))
    return answered


def _verdicts(file: CheckedFile, pending: PendingCalls) -> Iterator[JudgedFile]:
    places, own = pending.places, pending.table["place"].unique().sort().to_list()
    pending.borrow(range(len(pending.samples)))
    places.compact(own)
    frames, outcomes = [], list[AlikeRows]()
    for part in places.with_files(own, lambda files: pending.parts(REPLY_COLUMNS, files)):
        keys = load(part.rows).select("row", "key", target="sample")
        for found in add_verdicts(pending.table, None, _UNCOUNTED, part):
            if isinstance(found, Summary):
                outcomes += found.outcomes
            else:
                verdicts = found.select("target", "row", "outcome", "label", "reasoning")
                frames.append(verdicts.join(keys, ["target", "row"]))
    if any(alike.outcome is None for alike in outcomes):
        raise RepliesMissing("The cache changed during the check. Run again to resume.")
    for target in range(len(pending.samples)):
        verdicts = pl.concat(frame.filter(target=target).drop("target") for frame in frames)
        rows = file.index.drop(PLACE_IN_LOGS).join(verdicts, "row", maintain_order="left")
        yield JudgedFile(file, rows, [alike for alike in outcomes if alike.target == target])


def _require_replies(judged: JudgedFile, *, is_endpoint_up: bool) -> None:
    """Only answers to other calls tell a few bad rows from an outage."""
    waiting = {own.outcome: own.rows for own in judged.outcomes if own.is_waiting}
    count = sum(waiting.values())
    if gate.is_partial(count, len(judged.file)) or (count and not is_endpoint_up):
        first = judged.rows.filter(pl.col("outcome").is_in(list(waiting))).head(1)
        raise Stopped(
            f"{count:,} of the {len(judged.file):,} rows of {judged.file.path} got no reply "
            f"({first['outcome'][0]}), such as {first.select(row_name()).item()[:80]!r}. Check "
            "the endpoint, and run again to resume. If it fails only on such rows, mend them."
        )
