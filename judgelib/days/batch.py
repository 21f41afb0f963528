"""From the logs of some days to their sampled rows, each with its cache key."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import chain
from typing import Self

import polars as pl

from judgelib import gate
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.days.differing import count_differing
from judgelib.days.fragments import FragmentGroups
from judgelib.days.keys import NAMED_ROWS, Redacted, Texts, add_keys, by_key
from judgelib.days.rates import inclusion_rates
from judgelib.days.sample import take_samples
from judgelib.days.scan import Population, deduplicate, scan
from judgelib.engine.executors.exchange import Partition, exchange, partitions_for
from judgelib.engine.executors.executor import Executor
from judgelib.engine.session import Session
from judgelib.errors import InputError
from judgelib.logs.index import check_index_columns, redactor_of
from judgelib.logs.source import Fragment, LogSource, fingerprint, numbered
from judgelib.logs.undated import LeftOut, left_out, time_error
from judgelib.redaction.redactor import Found
from judgelib.store.day_counts import WHOLE_DAY, Source

log = logging.getLogger(__name__)

# Smaller than other partitions, since these rows meet their replies.
KEY_PARTITION_ROWS = 250_000
_OPTIONAL_COLUMN = "For a column that only some files have, write {{ name | default('') }}."


@dataclass(eq=False)
class SampledRows:
    """What the driver knows of one day's rows for one criterion. The executor holds the rows."""

    day: date
    criterion: ResolvedCriterion
    number: int = 0  # in the rows' `sample` column
    population: Population = field(default_factory=lambda: Counter({WHOLE_DAY: 0}))
    sources: list[Source] = field(default_factory=list)
    n_sampled: int = 0
    n_unsent: int = 0  # with no id, or nothing to judge
    n_unreadable: int = 0
    unreadable_examples: list[str] = field(default_factory=list)
    duplicate_ids: int = 0  # copies that were dropped
    differing_ids: int = 0  # sampled ids whose copies differ in what the judge sees, or in segment
    undated: LeftOut = LeftOut(0, 0.0, [])  # noqa: RUF009
    kept_share: float = 1.0  # of the ids that the day was published with, where that was asked
    rows_around: tuple[int, int] = 0, 0
    damage: InputError | None = None  # of a file that the day needs; it then has no rows

    @property
    def n_rows(self) -> int:
        return self.population[WHOLE_DAY]

    def read_error(self, name: str = "") -> InputError | None:
        """Why the day cannot be read: a damaged file, or a template that fails on most rows."""
        if self.damage or not gate.is_most(self.n_unreadable, self.n_sampled):
            return self.damage
        return InputError(
            f"criteria.{self.criterion.name}.input fails on {self.n_unreadable:,} of the "
            f"{self.n_sampled:,} rows of {name or self.day}, such as {self.unreadable_examples[0]}."
        )


@dataclass
class DayBatch:
    """Days that are read together, so that each file is opened for all of them at once."""

    samples: list[SampledRows]  # newest first
    groups: FragmentGroups
    texts: Texts
    partitions: list[Partition]  # the samples' rows, by the hash of their key
    redacted: dict[ResolvedCriterion, Found] = field(default_factory=dict)

    @classmethod
    def empty(cls) -> Self:
        return cls([], FragmentGroups([], cpus=1, criteria=1), Texts([], []), [[]])


def read_days(
    session: Session,
    source: LogSource,
    due: Mapping[date, Sequence[ResolvedCriterion]],
    published_ids: Mapping[date, pl.Series],
) -> DayBatch:
    """Scan, deduplicate, sample and key these days. Nothing is written."""
    executor, config = session.executor, session.config
    damage = {day: source.damage_to(day) for day in due}
    days, everything = [day for day in due if not damage[day]], source.fragments()
    fragments = numbered([f for f in everything if any(map(f.may_hold, days))])
    pairs = [(day, criterion) for day in sorted(due, reverse=True) for criterion in due[day]]
    criteria = list(dict.fromkeys(criterion for _, criterion in pairs))
    check_index_columns(fragments, config.logs)
    groups = FragmentGroups(fragments, executor.cpus(), len(criteria), bool(config.logs.group))

    (undated, kept), rows = scan(executor, groups, config, days)
    judges = [criterion.judge for _, criterion in pairs]
    texts = Texts(judges, text_columns(kept, criteria))
    for day in days:
        _require_text_columns(day, kept, due[day])
    if fragments and not kept:
        log.warning("logs.where is true of no row that lies among those of %s.", max(days))
    removed = sum(f.rows for f in fragments) - sum(f.rows for f in kept)
    unusable, total = sum(u.unusable for u in undated), sum(f.rows for f in everything) - removed
    if gate.is_most(unusable, total):  # then the column or its format is wrong, and not some rows
        raise time_error(undated, unusable, total, config)
    redactor = redactor_of(config.logs, config.redact)  # which may be newer than a publication
    traffic, rows = deduplicate(
        executor,
        rows,
        fragments,
        config.logs,
        days,
        sought_ids={d: redactor.names(ids, config.logs.id) for d, ids in published_ids.items()},
        with_draws=config.sample != "all",
    )
    sources = {day: fingerprint(fragments, day) for day in due}
    undated_near = {day: left_out(undated, kept, day) for day in due}
    samples = []
    for number, (day, criterion) in enumerate(pairs):
        sample = SampledRows(day, criterion, number, damage=damage[day])
        sample.population.update(traffic.population[day])
        sample.sources, sample.undated = sources[day], undated_near[day]
        sample.duplicate_ids = traffic.duplicates[day]
        sample.rows_around = traffic.rows_around(day, config.logs)
        if day in published_ids:
            sample.kept_share = traffic.found_ids[day] / len(published_ids[day])
        samples.append(sample)

    calibrations = [(day, criterion.calibration) for day, criterion in pairs]
    rates, rows = inclusion_rates(executor, config, rows, traffic.population, calibrations)
    if traffic.duplicates:
        for number, count in count_differing(executor, groups, texts, rates, rows).items():
            samples[number].differing_ids = count
    sizes, rows = groups.exchange(executor, partial(take_samples, rates), rows)
    for number, size in sizes:
        samples[number].n_sampled += size
    return with_keys(executor, samples, groups, texts, rows)


def with_keys(
    executor: Executor,
    samples: list[SampledRows],
    groups: FragmentGroups,
    texts: Texts,
    rows: list[Partition],
) -> DayBatch:
    """From the samples' rows, in a partition for each group of fragments."""
    criteria = list(dict.fromkeys(sample.criterion for sample in samples))
    count = partitions_for(sum(sample.n_sampled for sample in samples), KEY_PARTITION_ROWS)
    notes, rows = exchange(
        executor, partial(add_keys, texts), groups.with_rows(rows), by_key(count), count
    )
    redacted = {criterion: Found() for criterion in criteria}
    for found in notes:
        if isinstance(found, Redacted):
            for criterion in criteria:
                if criterion.name in found.criteria:
                    redacted[criterion] += found.found
            continue
        sample = samples[found.sample]
        sample.n_unsent += found.rows
        sample.n_unreadable += found.unreadable
        sample.unreadable_examples = [*sample.unreadable_examples, *found.examples][:NAMED_ROWS]
    return DayBatch(samples, groups, texts, rows, redacted)


def text_columns(fragments: Sequence[Fragment], criteria: Sequence[ResolvedCriterion]) -> list[str]:
    """A file without one would show the judge a blank, and so pass for bad traffic."""
    columns: list[str] = []
    for names, fragment in {fragment.columns: fragment for fragment in fragments}.items():
        for criterion in criteria:
            try:
                columns += criterion.judge.template.columns(names)
            except InputError as error:
                raise InputError(
                    f"criteria.{criterion.name}.input: in {fragment.file.location}, {error} "
                    f"{_OPTIONAL_COLUMN}"
                ) from None
    return list(dict.fromkeys(columns))


def _require_text_columns(
    day: date, fragments: Sequence[Fragment], criteria: Sequence[ResolvedCriterion]
) -> None:
    """Where a file need not have every column, the day still must: one may have been renamed."""
    schemas = {f.own_columns for f in fragments if f.own_columns and f.may_be_dated(day)}
    for criterion in criteria if schemas else ():
        try:
            criterion.judge.template.columns(list(dict.fromkeys(chain(*schemas))))
        except InputError as error:
            raise InputError(
                f"criteria.{criterion.name}.input: on {day}, {error} {_OPTIONAL_COLUMN}"
            ) from None
