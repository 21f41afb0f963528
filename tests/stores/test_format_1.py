"""A store that release 0.1.0 wrote opens whole, and heals. See write_format_1.py."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import judgelib
from judgelib.alignment.criteria import resolve_criteria
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import latest_day_counts
from judgelib.store.formats import time_of
from tests.conftest import day
from tests.faults.judges import backfill


@pytest.fixture
def released(project):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), project.folder)
    project.set(logs__segments=["product"])
    return project


def explain(project, offset, *options, code=0):
    result = project.cli("explain", "--date", day(offset), "--json", *options, code=code)
    return json.loads(result.stdout)[0]


def test_explain_verifies_every_publication_before_and_after_a_rerun(released):
    files = released.stored_files()
    found = [(n, p.stem) for n in range(4) for p in released.store.glob(f"pub*/*{day(n)}/*/*.json")]
    assert len(found) == 5

    def estimators():
        return {explain(released, n, "--publication", id_)["estimator_version"] for n, id_ in found}

    assert estimators() == {1}
    assert released.stored_files() == files
    backfill(released, 0, 3, code=4)
    assert estimators() == {1}
    assert {explain(released, n)["estimator_version"] for n in range(4)} == {3}


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [
        ("judges/*", "a good answer", "any answer"),
        ("calibrations/good/c_*", '"id":"test-1"', '"id":"other"'),
        ("publications/*/*/*.json", "2027-01-02.parquet", "else.parquet"),
    ],
)
def test_its_hashes_are_still_checked(released, pattern, old, new):
    for path in released.store.glob(pattern):
        path.write_text(path.read_text().replace(old, new))
    checks = explain(released, 1, code=2)["checks"]
    assert [check["name"] for check in checks if check["problems"]] == ["inputs"]


def test_its_config_gives_the_same_version_calibration_and_settings(released):
    store = Bucket(released.config.store)
    [criterion] = resolve_criteria(released.config, LabelStore.as_stored(store), uncalibrated=False)
    counts = latest_day_counts(store, "good", criterion.judge.version, day(0))
    assert criterion.settings == counts.settings
    imported = [trial for trial in criterion.calibration.trials if not trial.drawn]
    calibration = replace(criterion.calibration, trials=imported)  # the audit has since joined it
    assert calibration.id == released.overall()["calibration_id"]
    assert counts.listed_at == counts.bought_until == time_of(counts.name)


def test_its_labels_and_its_audit_count(released):
    labels, criterion = (
        LabelStore.as_stored(Bucket(released.config.store)),
        released.config.criteria["good"],
    )
    assert [len(labels.labelled_items("good", criterion, split)) for split in ("test", "dev")] == [
        100,
        20,
    ]
    before = released.overall()["publication_id"]
    released.run()
    row = released.overall()
    assert row["publication_id"] != before
    assert (row["n_audit"], row["n_test_pass"], row["n_test_fail"]) == (20, 50, 50)


def test_days_of_plain_text_rerun_with_no_calls_and_the_audit_narrows_both(released, server):
    before = [released.overall(day=day(offset)) for offset in (0, 1)]
    backfill(released, 0, 1)
    for offset, old in enumerate(before):
        new = released.overall(day=day(offset))
        assert (new["raw_rate"], new["status"], new["n_audit"]) == (old["raw_rate"], "ok", 20)
        assert new["ci_low"] < old["estimate"] < new["ci_high"]
        assert new["ci_high"] - new["ci_low"] < old["ci_high"] - old["ci_low"]
    assert judgelib.calibrate(released.config).criteria[0].labels.imported == 100
    assert judgelib.align(released.config).per_schema["good"].tpr == 0.9
    assert server.calls == 0
    assert {d["action"] for d in backfill(released, 0, 1)["days"]} == {"unchanged"}


def test_without_the_audit_its_test_labels_give_the_same_figures(released):
    before = released.figures(day=day(1))
    released.set(statistics__label_days=0)  # the audit is of the day before
    backfill(released, 1, 1)
    assert released.figures(day=day(1)).drop("calibration_id").equals(before.drop("calibration_id"))


def test_what_was_stored_as_final_by_mistake_is_sent_again_and_nothing_else(released, server):
    assert released.overall(day=day(2))["status"] == "judge_changed"
    assert released.run(day=day(2))["days"][0]["outcomes"] == {"judged": 99, "too_long": 1}
    sent = {request.trace.split()[1] for request in server.requests}
    assert (sent, server.calls) == ({"cut", "blank", "capped", "quota", "foreign", "unsent"}, 6)
    assert released.overall(day=day(2))["n_passed"] == 80


def test_a_figure_that_this_release_would_not_give_is_explained_and_republished(released, server):
    assert released.overall(day=day(3))["status"] == "ok"
    found = explain(released, 3)
    assert (found["code_version"], found["is_outdated"], found["is_verified"]) == (
        "0.1.0",
        True,
        True,
    )
    assert not explain(released, 1)["is_outdated"]
    assert backfill(released, 3, 3, code=4)["days"][0]["action"] == "published"
    assert (released.overall(day=day(3))["status"], server.calls) == ("incomplete", 0)
    assert explain(released, 3)["code_version"] == judgelib.__version__


def test_every_command_that_reads_the_store_works(released):
    for command in "labels status", "store size", "drift":
        released.cli(command)
    released.cli("store prune", "--dry-run")
    released.cli("report", "--out", released.folder / "report.html")
    assert judgelib.read_metrics(released.config).height == 16


def test_a_calibration_that_counted_broken_replies_is_made_again(released, server):
    released.set(criteria__good__rubric="Another rubric.")
    assert "judgelib calibrate" in released.cli("run", "--date", day(0), code=2).stderr
    result = judgelib.calibrate(released.config)
    assert (result.calls, result.criteria[0].fp) == (11 + 20, 6)  # and the audit's rows
