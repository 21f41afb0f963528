"""The record of a run: its manifest for the warehouse, and its summary for people."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from judgelib.store.accuracy import LabelsUsed
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.classes import ClassFigures
from judgelib.store.formats import read_if_sound, write_record
from judgelib.store.misfits import Misfit
from judgelib.threads import map_ahead

Action = Literal["published", "unchanged", "held", "shadow", "no_logs"]


@dataclass(frozen=True)
class WeakSegment:
    """One of a day's lowest, or least certain, segments."""

    dimension: str
    segment: str
    n_rows: int
    estimate: float | None
    ci_low: float
    ci_high: float


@dataclass
class DayResult:
    """What a run did with one day and criterion, and the figures that it now has."""

    date: date
    criterion: str
    judge_version: str
    action: Action
    metrics_path: str | None = None  # in the store
    metrics_rows: int = 0
    n_rows: int = 0
    n_sampled: int = 0
    n_unjudged: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    duplicate_ids: int = 0
    without_time: int = 0
    raw_rate: float | None = None
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    status: str | None = None
    differing_ids: int = 0
    left_out: list[str] = field(default_factory=list)  # the first few rows that could not be read
    note: str | None = None  # why it was held, or what its status asks for
    needs_attention: bool = False
    labels: LabelsUsed | None = None
    weakest_segments: list[WeakSegment] = field(default_factory=list)
    unlabelled_texts: float = 0.0  # the share of its traffic in common texts that have no label
    classes: ClassFigures | None = None  # of the whole day, with more than two labels


@dataclass
class Alert:
    """Something about a day that needs a person."""

    kind: str
    date: date
    criterion: str
    message: str
    column: str | None = None  # of the leading cause of a `drop` or `mix`, if one is found
    value: str | None = None  # None too where it might be a trace's text


@dataclass(frozen=True)
class EndpointSpend:
    """What a run spent at one endpoint."""

    model: str | None
    criteria: list[str]
    calls: int
    usd: float | None  # null where the price is unknown


@dataclass
class RunRecord:
    """The manifest of a run or backfill: how it ended, what it spent, and its days."""

    run_id: str
    command: str
    started_at: datetime
    code_version: str
    seconds: float = 0.0
    exit_code: int = 0
    error: str | None = None
    engine: str = "local"
    calls: int = 0
    refused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None  # null where the price is unknown
    days: list[DayResult] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    skipped_files: list[str] = field(default_factory=list)  # in the logs, each with the reason
    misfits: dict[str, list[Misfit]] = field(default_factory=dict)  # newly found, by criterion
    waiting_labels: dict[str, int] = field(default_factory=dict)  # for `calibrate`, by criterion
    endpoints: list[EndpointSpend] = field(default_factory=list)

    def spends(self) -> list[EndpointSpend]:
        """A record that lists no endpoints had one, for all its criteria."""
        criteria = list({day.criterion for day in self.days})
        return self.endpoints or [EndpointSpend(None, criteria, self.calls, self.usd)]


def save_run(store: Bucket, run: RunRecord) -> None:
    write_record(store, f"runs/{run.run_id}.json", run)


def run_files(store: Bucket) -> list[Entry]:
    """Oldest first."""
    return store.files("runs", ".json")


def read_runs(store: Bucket, *, last: int | None = None) -> list[RunRecord]:
    """Oldest first."""
    paths = [file.path for file in run_files(store)]
    runs = map_ahead(lambda path: read_if_sound(store, path, RunRecord), paths[-(last or 0) :], 8)
    return [run for run in runs if run]
