"""`forget` and `redact` together, where ids and segments are addresses."""

import polars as pl
import pytest

import judgelib
from tests.conftest import DAY, fill_in
from tests.forgetting.planted import forget, leaks, plant, quoting_verdict


@pytest.fixture
def addressed(project, server):
    server.judge = quoting_verdict
    number = pl.int_range(pl.len())
    rows = plant(project, 60).with_columns(
        id=pl.format("planted{}@example.com", number),
        product=pl.format("planted-team{}@example.com", number % 2),
    )
    project.write_logs(rows.with_columns(text=pl.col("text") + " ACC-12"))
    project.set(logs__segments=["product"])
    return project


def test_ids_and_segments_stay_distinct_and_meet_their_labels(addressed):
    addressed.set(redact=["email"])
    addressed.run("--uncalibrated", code=4)
    judgelib.sample_audit(addressed.config, DAY, sheet := addressed.folder / "sheet.csv", size=50)
    fill_in(sheet)
    judgelib.import_labels(addressed.config, sheet)
    assert addressed.run()["calls"] == 0
    assert addressed.metrics()["n_rows"].to_list() == [60, 30, 30]
    assert addressed.overall()["n_audit"] == 50
    assert leaks(addressed, "planted") == set()


def test_a_row_is_forgotten_by_its_address_and_no_other_loses_its_reasoning(addressed):
    addressed.set(redact=["email", {"pattern": r"ACC-\d+"}])
    addressed.run("--uncalibrated", code=4)
    assert forget(addressed, "planted7@example.com").not_found == []
    assert leaks(addressed) == set()
    assert addressed.verdicts()["reasoning"].null_count() == 1


def test_a_row_stays_forgotten_once_redact_is_turned_on(addressed):
    addressed.run("--uncalibrated", code=4)
    forget(addressed, "planted7@example.com")
    addressed.set(redact=["email"])
    assert addressed.run("--uncalibrated", code=4)["calls"] == 59
    assert leaks(addressed) == set()
