import polars as pl
import pytest

from judgelib.errors import InputError
from tests.conftest import day
from tests.labelling.drawing import drawn, items_in, load, truth


@pytest.fixture
def rows(project):
    """Generated labels, by id alone, for the logs of two days."""
    logs = project.write_logs(pl.concat([project.rows(50), project.rows(50, day=day(1))]))
    return [{"id": id_, "label": truth(text)} for id_, text in logs.select("id", "text").rows()]


def labels(project):
    return [{x.item.id: x.label for x in own} for own in drawn(project)]


def as_given(rows):
    return {row["id"]: row["label"] or None for row in rows}


def test_a_random_file_counts_whole_with_its_blanks(project, rows):
    rows[60:] = [row | {"label": ""} for row in rows[60:]]
    assert load(project, rows, random=True).audit_days == [str(day(0)), str(day(1))]
    assert labels(project) == [as_given(rows)]
    [found] = drawn(project)
    assert {(x.weight, x.day_rows, x.is_repeat) for x in found} == {(1, 0, False)}
    assert [x.item.day for x in found] != sorted(x.item.day for x in found)
    assert not items_in(project, "test")


def test_twice_is_once_even_after_the_logs_expire(project, rows):
    load(project, rows, random=True)
    files = project.stored_files()
    (project.folder / "logs/part.parquet").unlink()
    assert load(project, rows[::-1], random=True).unchanged == 100
    assert project.stored_files() == files


def test_corrections_filled_blanks_and_appended_rows_update_the_same_draw(project, rows):
    load(project, [rows[0] | {"label": "pass"}, rows[1] | {"label": ""}, *rows[2:40]], random=True)
    result = load(project, rows, random=True)
    assert (result.added, result.replaced, result.unchanged) == (61, 1, 38)
    assert labels(project) == [as_given(rows)]


def test_another_file_is_another_draw_without_the_rows_that_already_count(project, rows):
    load(project, rows[:50], random=True)
    load(project, rows[45:], random=True)
    assert labels(project) == [as_given(rows[:50]), as_given(rows[50:])]


def test_a_corrected_date_moves_its_row(project):
    row = {"id": "a", "text": "One.", "label": "pass"}
    for offset in 0, 3:
        load(project, [row | {"at": day(offset)}], random=True)
    assert [[x.item.day for x in own] for own in drawn(project)] == [[day(3)]]


def test_the_same_id_on_two_days_is_two_rows(project):
    logs = pl.concat([project.rows(1, day=day(n)) for n in (0, 1)]).with_columns(id=pl.lit("a"))
    project.write_logs(logs)
    rows = [{"id": "a", "at": day(0), "label": "pass"}, {"id": "a", "at": day(1), "label": "fail"}]
    for given in rows[1:], rows, rows:
        load(project, given, random=True)
    found = sorted((x.item.day, x.item.fields["text"], x.label) for x in drawn(project)[0])
    assert found == [(day(0), logs["text"][0], "pass"), (day(1), logs["text"][1], "fail")]


def test_a_row_with_no_date_is_named(project, rows):
    with pytest.raises(InputError, match="row 3: 'x' has no date"):
        load(project, [rows[0] | {"text": ""}, {"id": "x", "label": "", "text": "A."}], random=True)
    assert not project.stored_files()


def test_declaring_an_imported_file_leaves_out_train_and_dev_and_counts_test_once(project, rows):
    load(project, rows)
    tests = {item.id for item in items_in(project, "test")}
    assert "tuned on them" in load(project, rows, random=True).warnings[0]
    assert [set(own) for own in labels(project)] == [tests]
    assert not items_in(project, "test")


def test_a_few_rows_in_dev_stay_in_the_sample(project, rows):
    load(project, rows[:5], split="dev")
    assert not load(project, rows, random=True).warnings
    assert labels(project) == [as_given(rows)]


def test_each_criterion_gets_its_own_draw(project, rows):
    project.set(criteria__kind={"rubric": "Pass a kind answer.", "input": "{{ text }}"})
    wide = [
        {"id": r["id"], "good": r["label"], "kind": "pass" * (n < 9)} for n, r in enumerate(rows)
    ]
    assert [(d.size, d.labelled) for d in load(project, wide, random=True).draws] == [
        (100, 100),
        (100, 9),
    ]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ({}, {"random": True, "split": "test"}, "not both"),
        ({"split": "dev"}, {"random": True}, "held out whole"),
        ({"split": "dev"}, {"split": "test"}, "its split is dev, not test"),
        ({"judgelib_audit": "a_0/1"}, {"random": True}, "Drop --random"),
        ({}, {"split": "all"}, "is no split"),
    ],
)
def test_options_that_the_file_contradicts_are_refused(project, rows, cells, options, message):
    with pytest.raises(InputError, match=message):
        load(project, [rows[0] | cells], **options)
