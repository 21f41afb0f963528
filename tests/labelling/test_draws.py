import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import judgelib
from judgelib.errors import InputError
from judgelib.labelling.drawing import candidates
from tests.conftest import Project, day
from tests.labelling.drawing import (
    draw,
    drawn,
    hand_in,
    items_in,
    label_store,
    load,
    pass_rate,
    publish,
    sample,
    status,
)
from tests.labels.bench import read_csv
from tests.web.site import Labeller, serving

CANNED = "I cannot help with that."


@pytest.fixture
def published(project):
    publish(project, 400)
    return project


def with_canned(rows, every):
    is_canned = pl.int_range(pl.len()) % every == 0
    return rows.with_columns(text=pl.when(is_canned).then(pl.lit(CANNED)).otherwise("text"))


def test_a_sheet_is_blind_and_its_weights_give_back_the_traffic(published):
    rows = draw(published, 100)
    fails = ["BAD" in row["trace"] for row in rows]
    assert fails not in (sorted(fails), sorted(fails, reverse=True))
    assert not any(cell in ("pass", "fail") for row in rows for cell in row.values())
    assert hand_in(published, rows).audit_days == [str(day(0))]
    [labels] = drawn(published)
    assert [(x.item.id, x.item.day, x.day_rows) for x in labels] == [
        (row["id"], day(0), 400) for row in rows
    ]
    assert sum(fails) > 27
    assert pass_rate(labels) == pytest.approx(0.8, abs=0.04)
    assert not any(items_in(published, split) for split in ("train", "dev", "test"))


def test_the_same_store_and_arguments_give_the_same_draw(published):
    shutil.copytree(published.store, published.folder / "copy")
    first = draw(published)
    published.set(store="copy")
    assert draw(published) == first


def test_a_draw_counts_as_far_as_it_is_reached_and_blanks_are_unknown(published):
    rows = draw(published)
    assert drawn(published) == [[]]
    hand_in(published, rows[:3] + rows[5:10])
    assert [x.label is None for x in drawn(published)[0]] == [n in (3, 4) for n in range(10)]


def test_a_tie_is_unknown(published):
    rows = draw(published)[:2]
    hand_in(published, rows, lambda _: "pass", annotator="a")
    hand_in(published, rows[1:], lambda _: "fail", annotator="b")
    assert [x.label for x in drawn(published)[0]] == ["pass", None]


def test_labels_after_twenty_blanks_wait_until_the_gap_is_shorter(published):
    rows = draw(published)
    result = hand_in(published, rows[:5] + rows[25:])
    assert len(drawn(published)[0]) == 5
    for warnings in result.warnings, status(published).warnings:
        assert any(warning.startswith("15 labels of the draw") for warning in warnings)
    hand_in(published, rows[5:6])
    assert len(drawn(published)[0]) == 40


def test_asking_again_writes_what_is_left_and_then_a_new_draw(published):
    rows = draw(published)
    assert draw(published) == rows
    hand_in(published, rows[:30])
    assert draw(published) == rows[30:]
    hand_in(published, rows[30:])
    assert sample(published).is_new


def test_no_text_is_asked_twice_and_repeats_keep_their_weight(project):
    publish(project, with_canned(project.rows(600, bad=0), 2))
    rows = draw(project, 100)
    assert len(rows) == len({row["trace"] for row in rows}) == 100
    hand_in(project, rows, lambda text: "fail" if text == CANNED else "pass")
    [labels] = drawn(project)
    assert sum(not x.is_repeat for x in labels) == 100
    assert pass_rate(labels) == pytest.approx(0.5, abs=0.08)


def test_a_text_with_a_label_takes_it_and_follows_its_correction(published):
    known = published.rows(400)[::4].select("id", label=pl.lit("pass")).to_dicts()
    load(published, known)
    hand_in(published, first := draw(published, 100))
    second = draw(published, 100)
    assert len({row["id"] for row in known + first + second}) == 300
    hand_in(published, second)
    load(published, [row | {"label": "fail"} for row in known])
    hand_in(published, first, lambda _: "fail")
    repeats = [x for x in drawn(published)[1] if x.is_repeat]
    assert len(repeats) > 50
    assert {x.label for x in repeats} == {"fail"}


def test_a_common_text_goes_first_with_no_weight(project):
    publish(project, with_canned(project.rows(400), 10))
    sheet = draw(project, 20)
    assert (len(sheet), [row["trace"] for row in sheet].count(CANNED)) == (20, 1)
    hand_in(project, sheet)
    [labels] = drawn(project)
    assert labels[0].item.fields["text"] == CANNED
    assert [x.weight == 0 for x in labels[:2]] == [True, False]
    assert CANNED not in [row["trace"] for row in draw(project, 20)]


def test_a_period_smaller_than_the_sheet_is_drawn_whole(published):
    assert len({row["id"] for row in draw(published, 1000)}) == 400


def test_with_no_dates_it_draws_from_the_newest_seven_published_days(project):
    for offset in (0, 1, 2, 3, 5, 6, 7, 8):
        publish(project, 10, offset)
    sheet = json.loads(
        project.cli("labels sample", "--out", project.folder / "a.csv", "--json").stdout
    )
    assert (sheet["day"], sheet["last"], sheet["rows"]) == (str(day(1)), str(day(8)), 70)
    assert sheet["passed_over"] == {str(day(4)): "not published"}


def test_the_same_id_on_two_days_is_two_rows(project):
    for offset in 0, 1:
        rows = project.rows(10, day=day(offset)).with_columns(id=pl.format("r{}", pl.int_range(10)))
        publish(project, rows, offset)
    hand_in(project, draw(project, 20))
    [labels] = drawn(project)
    assert len({x.item.id for x in labels}) == 20
    assert all(str(x.item.day) in x.item.fields["text"] for x in labels)


def test_a_day_whose_logs_expired_is_passed_over(project, monkeypatch):
    monkeypatch.setattr(candidates, "POOL_ROWS", 60)
    monkeypatch.setattr(candidates, "_POOL_PER_LABEL", 1)
    publish(project, 600)
    rows = publish(project, 60, 1)
    project.write_logs(rows.with_columns(text=pl.lit("edited since")), "2.parquet")
    (project.folder / "logs/0.parquet").unlink()
    options = "--from", day(-2), "--to", day(1), "--size", 30, "--out", project.folder / "a.csv"
    output = project.cli("labels sample", *options).stdout
    assert f"{day(-2)} to {day(-1)} are not published; {day(0)} is no longer whole" in output
    assert len({row["trace"] for row in read_csv(project.folder / "a.csv")} & {*rows["text"]}) == 30
    with pytest.raises(InputError, match="no longer whole"):
        sample(project, first=day(0))


def test_a_day_whose_verdicts_are_lost_is_passed_over(published):
    publish(published, 50, 1)
    next(published.store.glob(f"tallies/*/*/dt={day(0)}/*.parquet")).write_bytes(b"cut")
    sheet = sample(published)
    assert (sheet.rows, list(sheet.passed_over)) == (40, [day(0)])


def test_a_thinned_pool_keeps_a_rare_verdict_whole_and_its_weights_true(project, monkeypatch):
    monkeypatch.setattr(candidates, "POOL_ROWS", 100)
    monkeypatch.setattr(candidates, "_POOL_PER_LABEL", 1)
    publish(project, project.rows(1000, bad=20))
    rows = draw(project, 100)
    assert (len(rows), sum("BAD" in row["trace"] for row in rows)) == (70, 20)
    hand_in(project, rows)
    assert pass_rate(drawn(project)[0]) == pytest.approx(0.98)


def test_a_small_segment_gets_more_than_its_share(project):
    project.set(logs__segments=["product"])
    product = pl.when(pl.int_range(800) % 20 == 0).then(pl.lit("rare")).otherwise(pl.lit("usual"))
    publish(project, project.rows(800).with_columns(product=product))
    hand_in(project, draw(project, 100))
    rare = [x.weight for x in drawn(project)[0] if x.item.fields["product"] == "rare"]
    assert len(rare) > 11
    assert sum(rare) == pytest.approx(5, abs=1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "not published for any day"),
        (["--date", day(0)], "2027-01-01 is not published"),
        (["--from", day(0)], "both --from and --to"),
        (["--date", day(0), "--from", day(0), "--to", day(1)], "both --from and --to"),
        (["--from", day(1), "--to", day(0)], "is after the last"),
    ],
)
def test_a_period_that_cannot_be_drawn_from_is_refused(project, options, message):
    assert message in project.cli("labels sample", *options, code=2).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "another"}, "was drawn for"),
        ({"judgelib_audit": "a_0/1"}, "in no draw"),
        ({"split": "dev"}, "cannot be in dev"),
    ],
)
def test_a_changed_sheet_is_refused(published, change, message):
    with pytest.raises(InputError, match=message):
        hand_in(published, [draw(published)[0] | change])


def test_plain_labels_on_a_draws_rows_go_to_the_draw(published):
    rows = [{"id": row["id"], "label": "pass"} for row in draw(published)]
    with pytest.raises(InputError, match="held-out draw"):
        load(published, rows, split="dev")
    result = load(published, rows)
    assert (result.splits, [len(labels) for labels in drawn(published)]) == ({}, [40])


def test_relatives_of_held_out_rows_go_to_test_even_by_a_later_cluster_column(published):
    rows = draw(published)
    texts = [
        {"id": f"x{n}", "text": r["trace"].upper(), "label": "pass"} for n, r in enumerate(rows)
    ]
    assert load(published, texts).splits["good"]["test"] == 40
    published.set(logs__cluster="product")
    relative = {"id": "y", "text": "New.", "product": "a", "label": "pass", "split": "train"}
    with pytest.raises(InputError, match="held-out draw"):
        load(published, [relative])


def test_the_page_serves_a_draw_blind_and_in_order_until_it_is_finished(published):
    published.set(inline={"enabled": True})
    sheet, served = sample(published, 12), []
    with serving(published.config) as url, Labeller(url, "a", "drawn", "good") as labeller:
        for _ in range(12):
            served.append(id_ := labeller.look())
            labeller.do("save", id=id_, label="pass")
        labeller.keys.clear()
        for id_ in served:
            assert labeller.do("verdict", id=id_, queue="new") == {"verdict": None}
            labeller.do("save", id=id_, label="pass", queue="new")
    assert served == [row["id"] for row in read_csv(Path(sheet.path))]
    assert served == [x.item.id for x in drawn(published)[0]]
    assert len(items_in(published, "test")) == 12


def test_status_and_import_make_sense_with_drawn_labels_alone(published):
    rows = draw(published, 100)
    assert status(published).warnings == ["No label counts yet. Fill in the drawn sheet."]
    hand_in(published, rows[1:80])
    found = status(published)
    assert (found.warnings, found.missing) == ([], {"pass": 0, "fail": 0})
    assert "2027-01-01: 79 of 100 labelled, 1 unknown." in published.cli("labels status").stdout
    hand_in(published, rows[80:81], annotator="a")
    again = published.cli("labels import", published.folder / "filled.csv", "--annotator", "b")
    assert f"judgelib run CONFIG --date {day(0)}" in again.stdout


def test_an_export_imports_back_unchanged_and_is_no_chosen_label_elsewhere(published, server):
    load(published, [{"id": "own", "text": "Mine.", "label": "pass", "split": "dev"}])
    hand_in(published, draw(published), annotator="a")
    path, files = published.folder / "out.csv", published.stored_files()
    assert judgelib.export_labels(published.config, path) == 41
    assert judgelib.import_labels(published.config, path).unchanged == 41
    assert published.stored_files() == files
    (published.folder / "other").mkdir()
    result = judgelib.import_labels(Project(published.folder / "other", server.url).config, path)
    assert (result.added, result.splits["good"]["test"]) == (1, 0)
    assert result.warnings[0].startswith("40 labels were drawn in another store")


@pytest.mark.parametrize("has_counts", [True, False])
def test_an_audit_sample_of_the_first_release_is_a_draw(project, has_counts):
    shutil.unpack_archive(Path(__file__).parents[1] / "stores/format-1.zip", project.folder)
    if not has_counts:
        shutil.rmtree(project.store / "tallies")
    [labels], [old] = drawn(project), label_store(project).draws.values()
    assert {x.day_rows for x in labels} == {100 if has_counts else 0}
    assert pass_rate(labels) == pytest.approx(0.8 if has_counts else 11 / 20)
    cells = {"id": labels[0].item.id, "label": "fail", "judgelib_audit": f"{old.id}/1"}
    assert load(project, [cells]).replaced == 1
    assert drawn(project)[0][0].label == "fail"
