"""The metrics contract, and publications: every set of figures, with all that it came from."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any, NamedTuple, Self

import msgspec
import pyarrow as pa

from judgelib.stats.class_evidence import ClassEvidence
from judgelib.stats.common_classes import CommonClasses
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import Confusion
from judgelib.store.accuracy import Accuracy, Reading
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.day_counts import Counts, DayCounts, verdicts_path
from judgelib.store.formats import (
    DamagedFile,
    digest,
    hashed_fields,
    open_table,
    read_if_sound,
    read_record,
    read_table,
    unique_name,
    write_record,
    write_table,
)
from judgelib.store.layout import day_of
from judgelib.threads import map_ahead
from judgelib.version import VERSION

ESTIMATOR_VERSION = 3  # raise it when the same basis would give other figures

_TEXT, _COUNT, _RATE = pa.string(), pa.int64(), pa.float64()
Column = tuple[str, pa.DataType, str]  # its name, type and meaning
COLUMNS: list[Column] = [
    ("date", pa.date32(), "The day, cut in `logs.timezone`."),
    ("criterion", _TEXT, "The criterion's name."),
    ("dimension", _TEXT, "`overall`, or the column of a breakdown."),
    ("segment", _TEXT, "`all`, or that column's value; `(none)` where it is null."),
    ("judge_version", _TEXT, "The hash of all that can change a verdict."),
    ("model", _TEXT, "The model that the replies name, else the config's."),
    ("calibration_id", _TEXT, "The labels and verdicts used; null if uncalibrated."),
    ("run_id", _TEXT, "The run that published the row."),
    ("publication_id", _TEXT, "This set of figures, for `explain`."),
    ("computed_at", pa.timestamp("us", "UTC"), "When it was published."),
    ("n_rows", _COUNT, "Rows in the logs, each id once."),
    ("n_sampled", _COUNT, "Rows chosen for judging: `n_judged + n_unjudged`."),
    ("n_judged", _COUNT, "Rows with a label."),
    ("n_passed", _COUNT, "Rows with a passing label; null with no `passing`."),
    ("n_unjudged", _COUNT, "Sampled rows with no label. They widen the interval."),
    ("n_effective", _RATE, "Independent rows that the judged ones are worth."),
    ("raw_rate", _RATE, "The judge's own pass rate, weighted back where sampled. Biased."),
    ("tpr", _RATE, "P(judge pass given human pass), from this row's labels."),
    ("tnr", _RATE, "P(judge fail given human fail), from this row's labels."),
    ("n_test_pass", _COUNT, "Imported test items that people passed."),
    ("n_test_fail", _COUNT, "Imported test items that people failed."),
    ("estimate", _RATE, "The corrected pass rate. Where it is null, `status` says why."),
    ("ci_low", _RATE, "The interval's lower limit."),
    ("ci_high", _RATE, "The interval's upper limit."),
    ("confidence", _RATE, "The interval's level."),
    ("method", _TEXT, "How the estimate was made."),
    ("status", _TEXT, "`ok`, or what to know before using the row."),
    ("unclipped", _RATE, "The overall estimate before it was held to [0, 1]."),
    ("change_day", _RATE, "The change since the previous day, under the same judge."),
    ("change_day_low", _RATE, "The lower limit of its paired interval."),
    ("change_day_high", _RATE, "The upper limit."),
    ("change_week", _RATE, "The change against the seven days before, under the same judge."),
    ("change_week_low", _RATE, "The lower limit of its paired interval."),
    ("change_week_high", _RATE, "The upper limit."),
    ("n_audit", _COUNT, "Drawn labels that the day rests on, on the overall row."),
    ("calibration_fit", _RATE, "The p-value that newer drawn labels fit older and imported ones."),
]
SCHEMA = pa.schema([(name, kind) for name, kind, _ in COLUMNS])
CHANGE_COLUMNS = [name for name in SCHEMA.names if name.startswith("change_")]


def metrics_columns(names: str) -> list[Column]:
    """For another table, in which they mean the same."""
    return [column for column in COLUMNS if column[0] in names.split()]


CLASS_COLUMNS: list[Column] = [
    *metrics_columns("date criterion dimension segment"),
    ("measure", _TEXT, "`share`, `mean` or `not_applicable`."),
    ("label", _TEXT, "The label of a `share`; otherwise `all`."),
    *metrics_columns("judge_version model calibration_id run_id publication_id computed_at"),
    *metrics_columns("n_rows n_judged"),
    ("n_verdicts", _COUNT, "Rows that the judge gave this label; for a mean, any of the scale."),
    *metrics_columns("n_effective"),
    ("raw", _RATE, "The judge's own share or mean, weighted back where sampled. Biased."),
    ("estimate", _RATE, "The corrected share or mean. Where it is null, `status` says why."),
    *metrics_columns("ci_low ci_high confidence method status"),
]
CLASS_SCHEMA = pa.schema([(name, kind) for name, kind, _ in CLASS_COLUMNS])

THE_DAY = "day"  # as a period, beside the names of the baselines


@dataclass(frozen=True)
class Basis:
    """All that the figures are a function of."""

    counted: DayCounts
    model: str
    test: Accuracy | None
    audit: Confusion | None  # plain counts of the drawn labels
    baselines: dict[str, list[Counts]]  # by the name of their change column
    confidence: float
    method: str
    seed: int
    has_judge_moved: bool = False  # since before some of the verdicts were given
    # By period, dimension and segment.
    common_shares: list[tuple[str, str, str, CommonShares]] = field(default_factory=list)
    common_classes: list[tuple[str, str, str, CommonClasses]] = field(default_factory=list)


def _published(counts: DayCounts, estimator_version: int) -> dict[str, Any]:
    """The fields of a day's counts that a publication holds, and that its id covers."""
    names = "name day criterion version passing settings logs_path sources counts outcomes models"
    names += " duplicate_ids without_time"
    if estimator_version > 1:
        names += " counter_version listed_at bought_until to_retry differing_ids without_time_share"
        names += " left_out"
    if estimator_version > 2:
        names += " common_texts"
    return hashed_fields(counts, names, rows_around=(0, 0), sql={}, classes=None)


def _hashed_accuracy(test: Accuracy, estimator_version: int) -> dict[str, Any]:
    fields = hashed_fields(test, "calibration_id models overall segments")
    if estimator_version > 2:
        used = "drawn imported unknown without_source not_random first_day last_day is_stale"
        fields["used"] = hashed_fields(test.used, f"{used} is_doubted fit judge_since")
        fields["readings"] = [hashed_fields(r, "overall segments is_source") for r in test.readings]
    if test.class_readings:  # as they are read back, where a whole number has become a float
        found = msgspec.to_builtins(test.class_readings)
        fields["class_readings"] = [
            hashed_fields(reading, "overall segments is_source")
            for reading in msgspec.convert(found, list[Reading[ClassEvidence]])
        ]
    return fields


def _digest(basis: Basis, estimator_version: int) -> str:
    names = "model audit confidence method seed"
    if estimator_version > 1:
        names += " has_judge_moved"
    if estimator_version > 2:
        names += " common_shares"
    fields = hashed_fields(basis, names, common_classes=[])
    test = basis.test and _hashed_accuracy(basis.test, estimator_version)
    counts = _published(basis.counted, estimator_version)
    # Tuples are hashed by position, so the slices leave out any field that is added to them.
    counts["sources"] = [source[:3] for source in counts["sources"]]
    width = 10 if basis.counted.classes else 9
    counts["counts"] = [row[:width] for row in counts["counts"]]
    baselines = {name: [row[:width] for row in rows] for name, rows in basis.baselines.items()}
    return digest(fields | {"tally": counts, "test": test, "baselines": baselines})


@dataclass(frozen=True)
class Publication:
    """The record of one set of figures: what they were computed from, by what, and when."""

    id: str
    run_id: str
    computed_at: datetime
    code_version: str  # for people; nothing depends on it
    basis: Basis
    as_of: datetime  # when its run read the logs and the labels
    most_rows: int = 0  # that the day has had, so that it cannot lose them a little at a time
    estimator_version: int = 2  # of a record that names none

    @classmethod
    def of(cls, basis: Basis, run_id: str, as_of: datetime, most_rows: int = 0) -> Self:
        basis = replace(basis, counted=DayCounts(**_published(basis.counted, ESTIMATOR_VERSION)))
        name, now = f"{unique_name()}-{_digest(basis, ESTIMATOR_VERSION)}", datetime.now(UTC)
        return cls(name, run_id, now, VERSION, basis, as_of, most_rows, ESTIMATOR_VERSION)

    @property
    def has_current_estimator(self) -> bool:
        return self.estimator_version == ESTIMATOR_VERSION

    @property
    def table_path(self) -> str:
        counted = self.basis.counted
        return f"{_folder(counted.day, counted.criterion)}/{self.id}.parquet"

    @property
    def classes_path(self) -> str:
        return classes_path(self.basis.counted.day, self.basis.counted.criterion, self.id)

    def is_from(self, basis: Basis) -> bool:
        """Whether the hash in its id is that of this basis."""
        return self.id.endswith(_digest(basis, self.estimator_version))


def metrics_path(day: date, criterion: str) -> str:
    return f"metrics/dt={day}/{criterion}.parquet"


def classes_path(day: date, criterion: str, publication_id: str) -> str:
    return f"{_folder(day, criterion)}/{publication_id}.classes.parquet"


def current_classes_path(day: date, criterion: str) -> str:
    return f"classes/dt={day}/{criterion}.parquet"


def current_verdicts_path(day: date, criterion: str) -> str:
    return f"verdicts/dt={day}/{criterion}.parquet"


def publish(
    store: Bucket, publication: Publication, table: pa.Table, classes: pa.Table | None
) -> None:
    """Keep a publication for good, then make it current. The metrics file changes last."""
    counted = publication.basis.counted
    write_table(store, publication.table_path, table)
    if classes:
        write_table(store, publication.classes_path, classes)
    write_record(store, _record_path(counted.day, counted.criterion, publication.id), publication)
    with suppress(FileNotFoundError):  # figures whose logs have expired can still be corrected
        store.copy(counted.verdicts_path, current_verdicts_path(counted.day, counted.criterion))
    shown = current_classes_path(counted.day, counted.criterion)
    if classes:
        store.copy(publication.classes_path, shown)
    elif store.stat(shown):
        store.delete([shown])
    store.copy(publication.table_path, metrics_path(counted.day, counted.criterion))


def has_both_copies(store: Bucket, publication: Publication) -> bool:
    """Whether the current publication's figures and verdicts are whole, as kept and as shown."""
    counted = publication.basis.counted
    copies = {
        publication.table_path: metrics_path(counted.day, counted.criterion),
        counted.verdicts_path: current_verdicts_path(counted.day, counted.criterion),
    }
    files = ((store.stat(kept), store.stat(shown)) for kept, shown in copies.items())
    return all(kept and shown and kept.size == shown.size for kept, shown in files)


def has_its_classes(store: Bucket, publication: Publication) -> bool:
    """Whether `classes/` shows its table or, if it has none, nothing."""
    counted = publication.basis.counted
    shown = current_classes_path(counted.day, counted.criterion)
    if not counted.classes:
        return not store.stat(shown)
    with suppress(DamagedFile, FileNotFoundError):
        return bool(read_table(store, shown) == read_table(store, publication.classes_path))
    return False


def read_publication(store: Bucket, day: date, criterion: str) -> Publication | None:
    """The current one."""
    name = current_id(store, day, criterion)
    return read_record(store, _record_path(day, criterion, name), Publication) if name else None


def require_publication(store: Bucket, day: date, criterion: str, name: str) -> Publication:
    if publication := read_record(store, _record_path(day, criterion, name), Publication):
        return publication
    folder = store.locate(_folder(day, criterion))
    raise DamagedFile(f"Publication {name} is missing from {folder}. Restore it.")


def current_id(store: Bucket, day: date, criterion: str) -> str | None:
    try:
        table = read_table(store, metrics_path(day, criterion))
    except FileNotFoundError:
        return None
    return table["publication_id"][0].as_py() if table else None


def current_ids(store: Bucket, criterion: str, days: Container[date]) -> dict[date, str]:
    """For those of these days that are published. One whose file is damaged has a blank."""

    def read(day: date) -> str | None:
        try:
            return str(read_overall(store, metrics_path(day, criterion))["publication_id"])
        except FileNotFoundError:
            return None
        except DamagedFile:
            return ""

    wanted = [day for day in published_days(store) if day in days]
    found = zip(wanted, map_ahead(read, wanted, store.reads_at_once), strict=True)
    return {day: name for day, name in found if name is not None}


def publication_ids(store: Bucket, day: date) -> dict[str, list[str]]:
    """For each criterion that has any on this day, oldest first."""
    ids: dict[str, list[str]] = {}
    for file in store.files(_folder(day, ""), ".json"):
        *_, criterion, name = file.path.removesuffix(".json").split("/")
        ids.setdefault(criterion, []).append(name)
    return ids


class Current(NamedTuple):
    """What stands published for a day and criterion."""

    publication: Publication
    table: pa.Table | None  # None where its files are damaged, and must be written again


def read_current(store: Bucket, day: date, criterion: str) -> Current | None:
    """Where the metrics file or its record is lost, the newest sound record stands in."""
    with suppress(DamagedFile, FileNotFoundError):
        if table := read_table(store, metrics_path(day, criterion)):
            name = table["publication_id"][0].as_py()
            return Current(require_publication(store, day, criterion, name), table)
    files = reversed(store.files(_folder(day, criterion), ".json"))
    records = (read_if_sound(store, file.path, Publication) for file in files)
    return next((Current(record, None) for record in records if record), None)


def published_days(store: Bucket) -> list[date]:
    """Those that any criterion has, newest first."""
    return sorted(filter(None, map(day_of, store.children("metrics")[0])), reverse=True)


def metrics_files(store: Bucket, table: str = "metrics") -> dict[Entry, date]:
    """Every file of current figures with its day, oldest first."""
    return {file: day for file in store.files(table, ".parquet") if (day := day_of(file.path))}


def read_overall(store: Bucket, file: Entry | str) -> dict[str, Any]:
    """The first row of a metrics file, which is the whole day's."""
    with open_table(store, file) as parquet:
        return dict(next(parquet.iter_batches(1)).to_pylist()[0])


def latest_overall(store: Bucket, name: str) -> dict[str, Any]:
    """The overall row of the newest published day; empty if there is none."""
    for day in published_days(store)[:30]:
        with suppress(DamagedFile, FileNotFoundError):
            return read_overall(store, metrics_path(day, name))
    return {}


# The few fields that name a publication's verdicts. The rest take seconds for large breakdowns.
class _CountsName(msgspec.Struct):
    criterion: str
    version: str
    day: date
    name: str


class _Basis(msgspec.Struct):
    counted: _CountsName


class _Publication(msgspec.Struct):
    basis: _Basis


def published_counts(store: Bucket) -> set[str]:
    """The paths of the day counts that any publication rests on, and of their verdicts."""
    files = store.files("publications", ".json")
    found = map_ahead(lambda file: read_record(store, file.path, _Publication), files, 8)
    paths = {verdicts_path(*msgspec.structs.astuple(p.basis.counted)) for p in found if p}
    return paths | {path.removesuffix("parquet") + "json" for path in paths}


def _folder(day: date, criterion: str) -> str:
    return f"publications/dt={day}/{criterion}"


def _record_path(day: date, criterion: str, name: str) -> str:
    return f"{_folder(day, criterion)}/{name}.json"
