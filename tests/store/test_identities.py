"""Hashes that name stored things. If one changes, users pay again or `explain` fails."""

from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime

import pytest

from judgelib.alignment.criteria import resolve_criteria
from judgelib.config.logs import Logs
from judgelib.config.model import Sample
from judgelib.judge.prompt import Judge
from judgelib.labels.store import LabelStore
from judgelib.stats.counts import Confusion
from judgelib.stats.evidence import Evidence
from judgelib.store.accuracy import Accuracy, LabelsUsed, Reading
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import Calibration, Trial
from judgelib.store.day_counts import Counts, DayCounts, Source
from judgelib.store.metrics import Basis, Publication

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)
JUDGE = Judge("Pass a good answer.", "{{ text }}", ("pass", "fail"), "simulated-judge")
TRIAL = Trial("a", "00ff", "pass", "fail", "simulated-judge", {"product": None})
CALIBRATION = Calibration("good", JUDGE.version, ["pass"], [TRIAL], NOON, 20.0)
ROW = Counts("overall", "all", 100, 90, 70, 10, 70.0, 90.0, 10.0)
DAY_COUNTS = DayCounts(
    name="20270102T120000000000-0a0b0c0d",
    day=date(2027, 1, 1),
    criterion="good",
    version=JUDGE.version,
    passing=["pass"],
    settings="4398bbf0306cdbad",
    logs_path="logs",
    sources=[Source("part.parquet", 2249, "tag")],
    counts=[ROW],
    outcomes={"judged": 90, "refused": 10},
    models=["simulated-judge"],
    duplicate_ids=1,
    without_time=2,
    counter_version=2,
    listed_at=NOON,
    bought_until=NOON,
)
TEST = Confusion(46, 4, 44, 6)
READINGS = [Reading(Evidence(TEST), [("product", None, Evidence(TEST))])]
ACCURACY = Accuracy(
    "c_1", ["simulated-judge"], TEST, [("product", None, TEST)], READINGS, LabelsUsed()
)
BASIS = Basis(DAY_COUNTS, "judge", ACCURACY, TEST, {"change_day": [ROW]}, 0.95, "bootstrap", 0)


def with_new_field(record, value="default"):
    @dataclass(frozen=True)
    class Later(type(record)):
        new: str = "default"

    return Later(**{f.name: getattr(record, f.name) for f in fields(record)}, new=value)


def hash_in_id(basis):
    return Publication.of(basis, "run", NOON).id.rpartition("-")[2]


def resolved(config):
    return resolve_criteria(config, LabelStore.as_stored(Bucket(config.store)), uncalibrated=True)[
        0
    ]


def test_a_new_field_leaves_the_judge_version():
    assert with_new_field(JUDGE).version == JUDGE.version == "v_c6ed0e0e94f0afa3"


def test_a_new_field_leaves_the_calibration_id():
    later = with_new_field(replace(CALIBRATION, trials=[with_new_field(TRIAL)]))
    assert later.id == CALIBRATION.id == "c_0d0765aaf078d2d2"


def test_a_new_field_leaves_the_hash_in_a_publications_id():
    later = replace(BASIS, counted=with_new_field(DAY_COUNTS), test=with_new_field(ACCURACY))
    assert hash_in_id(with_new_field(later)) == hash_in_id(BASIS) == "87b4fe6a91fc9ed7"


def test_a_new_column_of_counts_leaves_it_too():
    rows, sources = [(*ROW, 0)], [(*DAY_COUNTS.sources[0], 0)]
    counts = replace(DAY_COUNTS, counts=rows, sources=sources)
    later = replace(BASIS, counted=counts, baselines={"change_day": rows})
    assert hash_in_id(later) == hash_in_id(BASIS)


def test_a_publication_holds_only_the_counts_that_its_id_covers():
    basis = replace(BASIS, counted=with_new_field(DAY_COUNTS, "not published"))
    assert Publication.of(basis, "run", NOON).basis == BASIS


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"logs__segments": ["product"]}, "4398bbf0306cdbad"),
        ({"logs__cluster": "chat", "logs__timezone": "Asia/Tokyo"}, "bc4b08eb9bd83a9d"),
        ({"logs__version": "updated_at"}, "ab4f7add0ac911c3"),
        ({"sample": "auto"}, "3d42ffda01ecfa8f"),
        ({"sample": {"rows": 500}}, "3142f51d5a034693"),
        ({"sample": {"fraction": 0.5}}, "28caf2de11ea2395"),
    ],
)
def test_known_settings_stay_the_same(project, changes, expected):
    project.set(**changes)
    assert resolved(project.config).settings == expected


def test_a_new_config_key_leaves_the_settings(project):
    class LaterLogs(Logs):
        later: str | None = None

    class LaterSample(Sample):
        floor: int = 0

    project.set(sample={"rows": 500})
    logs = LaterLogs(**project.config.logs.model_dump())
    later = project.config.model_copy(update={"logs": logs, "sample": LaterSample(rows=500)})
    assert resolved(later).settings == resolved(project.config).settings


@pytest.mark.parametrize("key", sorted(Logs.model_fields))
def test_every_logs_key_but_the_path_changes_the_settings(project, key):
    config = project.config
    value = {"other": "1"} if key == "derive" else "other"
    other = config.model_copy(update={"logs": config.logs.model_copy(update={key: value})})
    assert (resolved(other).settings == resolved(config).settings) == (key == "path")


def test_settings_tell_when_only_passing_has_changed(project):
    before = resolved(project.config).settings
    project.set(criteria__good__passing=["fail"])
    assert resolved(project.config).settings != before
    assert resolved(project.config).settings_with(["pass"]) == before
    project.set(sample="auto")
    assert resolved(project.config).settings_with(["pass"]) != before
