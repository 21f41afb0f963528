from datetime import UTC, date, datetime

import polars as pl
import pytest
from msgspec.structs import replace

import judgelib
from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.labels.items import item_day
from judgelib.labels.records import Item, LabelChange
from judgelib.labels.times import read_days
from judgelib.logs.times import local_times
from tests.conftest import day
from tests.labelling.drawing import (
    draw,
    drawn,
    hand_in,
    items_in,
    label_store,
    load,
    publish,
    status,
)

IN_NEW_YORK = Logs(path="logs", id="id", time="at", timezone="America/New_York")


def dated(*offsets):
    return [{"id": f"x{n}", "text": f"{n}.", "at": day(n), "label": "pass"} for n in offsets]


@pytest.mark.parametrize(
    "written",
    [
        *("2027-01-31", "2027/1/31", "20270131", "2027-01-31 00:00:00", "2027-02-01T03:00:00Z"),
        *("1/31/2027", "31/01/27", "31.1.2027", "1/31/2027 11:30 PM", "1/31/2027 0:00"),
        *("Jan 31, 2027", "31 January 2027", "31-Jan-27", "Sunday, January 31, 2027"),
        *(46418, "46418.75", 1801400000, "1801400000123"),
    ],
)
def test_a_date_is_read_as_people_and_spreadsheets_write_it(written):
    assert read_days([written], IN_NEW_YORK) == [date(2027, 1, 31)]


def test_a_date_that_could_be_either_of_two_follows_its_column_or_is_unknown():
    assert read_days(["1/2/2027", "13/2/2027"], IN_NEW_YORK)[0] == date(2027, 2, 1)
    assert read_days(["1/2/2027", "1/13/2027"], IN_NEW_YORK)[0] == date(2027, 1, 2)
    assert set(read_days(["1/2/2027", "soon", None, "2027-02-30", {"a": 1}], IN_NEW_YORK)) == {None}


@pytest.mark.parametrize("naive", ["UTC", "Asia/Tokyo"])
def test_times_fall_on_the_day_that_a_run_gives_them(naive):
    logs = IN_NEW_YORK.model_copy(update={"naive_timezone": naive})
    forms = (
        "2027-01-02 {:02}:30:00",
        "2027-01-02T{:02}:00+05:30",
        "20270102{:02}",
        "2027-01-02 {:02}:10 UTC",
    )
    texts = [form.format(hour) for form in forms for hour in range(24)]
    texts += [str((1_798_848_000 + 3600 * hour) * unit) for hour in range(24) for unit in (1, 1000)]
    assert read_days(texts, logs) == local_times(pl.Series(texts), logs).dt.date().to_list()


def test_an_import_takes_the_day_from_the_file_or_else_from_logs_with_the_same_text(project):
    first, second, third = project.write_logs(3).select("id", "text").to_dicts()
    rows = [first | {"AT": "2026-12-05"}, second, third | {"text": "Another."}]
    load(project, [row | {"label": "pass"} for row in rows], split="test")
    items = items_in(project, "test")
    assert [item.day for item in items] == [date(2026, 12, 5), day(0), None]
    assert "product" not in items[1].fields


def test_an_item_with_no_day_is_dated_by_its_time_column(project):
    assert item_day(project.config, Item("a", {"at": "2027-01-02 08:00:00+00:00"})) == day(1)
    assert item_day(project.config, Item("a", {"text": "None."})) is None


def test_retired_labels_leave_test_and_draws_and_an_earlier_day_brings_them_back(project):
    publish(project, 10)
    publish(project, 10, 2)
    hand_in(project, draw(project, 20))
    load(project, dated(0, 1, 2), split="test")
    load(project, dated(-5), split="dev")
    assert "12 labels of rows before 2027-01-03 are retired, and 11 remain" in (
        project.cli("labels retire", "--before", day(2)).stdout
    )
    assert [item.day for item in items_in(project, "test")] == [day(2)]
    assert {x.item.day for x in drawn(project)[0]} == {day(2)}
    found = status(project)
    assert (found.retired, found.counts["test"]["pass"], found.counts["dev"]["pass"]) == (12, 1, 1)
    assert judgelib.retire_labels(project.config, day(0))["good"].retired == 0
    assert (len(items_in(project, "test")), len(drawn(project)[0])) == (3, 20)


def test_a_text_whose_label_is_retired_is_asked_again(project):
    publish(project, 10)
    hand_in(project, draw(project, 10))
    assert not draw(project, 10)
    load(project, dated(5), split="test")
    judgelib.retire_labels(project.config, day(5))
    assert len(draw(project, 10)) == 10


def test_retiring_every_label_is_refused(project):
    load(project, dated(0, 1), split="test")
    with pytest.raises(InputError, match="retire all 2"):
        judgelib.retire_labels(project.config, day(2))
    assert label_store(project).retired_before("good") is None


def test_an_item_with_no_day_is_as_old_as_its_time_column_or_else_its_label(project):
    today = datetime.now(UTC).date()
    rows = [
        {"id": id_, "text": id_, "at": at, "label": "pass"}
        for id_, at in [("old", "2020-01-01"), ("undated", "")]
    ]
    load(project, rows, split="test")
    store = label_store(project)
    store.record(LabelChange(items=[replace(store.items["old"], day=None)]))  # as 0.1.0 stored it
    assert store.labelled_on("good", "undated") >= today
    judgelib.retire_labels(project.config, today)
    assert [item.id for item in items_in(project, "test")] == ["undated"]
