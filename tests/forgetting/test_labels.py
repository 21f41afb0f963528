"""Labels, draws, examples and calibrations, in a store that has used them all."""

import shutil
import sys
from itertools import count
from pathlib import Path

import polars as pl
import pytest

import judgelib
from judgelib.alignment.judges import current_judge
from judgelib.forgetting import records
from judgelib.store.bucket import Bucket
from tests.conftest import DAY, day
from tests.forgetting.planted import PHRASE, ROW, forget, leaks, plant, stored
from tests.labelling.drawing import draw, drawn, hand_in, items_in, label_store, load, status
from tests.web.site import Labeller, serving

SPLITS = ("train", "dev", "test")


@pytest.fixture
def used(quoting):
    """With the ids of the rows that hold the phrase: one of each split, and a drawn one."""
    quoting.set(criteria__good__few_shot={"max_examples": 2})
    rows = [
        {"id": split, "text": f"BAD {PHRASE} {split}", "label": "fail", "note": PHRASE}
        | {"split": split}
        for split in SPLITS
    ]
    load(quoting, rows)
    for split, size in zip(SPLITS, [(1, 0, 0, 0), (4, 0, 4, 0), (8, 1, 8, 1)], strict=True):
        judgelib.import_labels(quoting.config, quoting.write_labels(*size, split=split))
    judgelib.align(quoting.config, rubrics={"good": "Another rubric."})
    judgelib.calibrate(quoting.config)
    quoting.write_logs(plant(quoting, 10))
    judgelib.run(quoting.config, DAY)
    sheet = draw(quoting, 10)
    hand_in(quoting, [row | {"note": PHRASE * (row["id"] == ROW)} for row in sheet])
    judgelib.run(quoting.config, DAY)
    judgelib.check_drift(quoting.config)
    for folder in "quarantine/cache/v_0/gold", ".staging":
        (quoting.store / folder).mkdir(parents=True, exist_ok=True)
        (quoting.store / folder / "left").write_text(PHRASE)
    return quoting, [*SPLITS, ROW]


def votes(project):
    judgelib.export_labels(project.config, path := project.folder / "all.csv", overwrite=True)
    return pl.read_csv(path)


def all_verified(project):
    paths = list(project.store.glob("publications/*/*/*.json"))
    found = (judgelib.explain(project.config, p.parts[-3][3:], None, p.stem)[0] for p in paths)
    return paths and all(explanation.is_verified for explanation in found)


def test_the_phrase_is_nowhere_and_all_else_stands(used, server):
    project, ids = used
    folders = "alignments cache judges labels quarantine .staging tallies verdicts"
    assert leaks(project) == set(folders.split())
    labels, figures, judge = (
        votes(project),
        project.metrics(),
        current_judge(project.config, "good"),
    )
    rows = [row for row in drawn(project)[0] if row.item.id != ROW]
    result = forget(project, *ids)

    assert leaks(project) == leaks(project, ROW) == set()
    assert votes(project).equals(labels.filter(~pl.col("id").is_in(ids)))
    assert drawn(project) == [rows]
    assert project.metrics().equals(figures)
    assert all_verified(project)
    project.cli("report", "--out", project.folder / "report.html")
    assert judge.version in result.quoting_versions
    assert "new judge version" in result.to_calibrate["good"]
    assert "calibrate" in project.cli("run", "--date", DAY, code=2).stderr

    server.requests.clear()
    judgelib.calibrate(project.config)
    judgelib.align(project.config)
    assert server.requests
    assert not any(PHRASE.encode() in request.body for request in server.requests)


def test_after_a_kill_the_store_opens_and_a_rerun_finishes(used, monkeypatch):
    project, ids = used
    project.write_logs(plant(project, 10).filter(pl.col("id") != ROW))
    labels = votes(project).filter(~pl.col("id").is_in(ids))
    shutil.copytree(project.store, original := project.folder / "original")
    writes = [0]

    def dying(write):
        def method(store, paths, *content):
            if "leases/" not in str(paths):
                writes[0] -= 1
                if writes[0] == 0:
                    raise SystemExit
            write(store, paths, *content)

        return method

    for name in "put", "delete":
        monkeypatch.setattr(Bucket, name, dying(getattr(Bucket, name)))
    for last in count(1, 5):
        shutil.rmtree(project.store)
        shutil.copytree(original, project.store)
        writes[0] = last
        try:
            forget(project, *ids)
            break
        except SystemExit:
            assert votes(project).filter(~pl.col("id").is_in(ids)).equals(labels)
        result = forget(project, *ids)
        assert (result.found, list(result.to_calibrate)) == (4, ["good"])
        assert leaks(project) == set()
    assert last > 15


def test_after_a_kill_no_example_is_sent_and_commands_warn(used, server, monkeypatch):
    project, _ = used
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(records, "write_record", lambda *_: sys.exit())
        forget(project, "train", "dev", "test", ROW)
    server.requests.clear()
    assert "has not finished" in project.cli("calibrate").stderr
    assert server.requests
    assert not any(PHRASE.encode() in request.body for request in server.requests)
    assert "has not finished" in status(project).warnings[0]
    forget(project, "train")
    assert "has not finished" not in project.cli("calibrate").stderr


def test_a_calibration_goes_on_without_the_erased_labels(calibrated):
    calibrated.write_logs(20)
    calibrated.run()
    assert "erased labels" in forget(calibrated, "test-0").to_calibrate["good"]
    assert leaks(calibrated, '"test-0"') == set()
    assert calibrated.run()["calls"] == 0
    assert calibrated.overall()["n_test_pass"] == 49
    assert all_verified(calibrated)


def test_a_row_that_shared_a_forgotten_label_keeps_it_without_the_note(quoting):
    quoting.write_logs(plant(quoting, 10, places=(6, 7, 8)))
    quoting.run("--uncalibrated", code=4)
    sheet = draw(quoting, 10)
    hand_in(quoting, [row | {"note": f"about {row['id']}"} for row in sheet])
    [asked] = [row["id"] for row in sheet if PHRASE in row["trace"]]
    others = [(r.item.id, r.label, r.weight) for r in drawn(quoting)[0] if r.item.id != asked]
    forget(quoting, asked)
    assert [(r.item.id, r.label, r.weight) for r in drawn(quoting)[0]] == others
    assert sum(row.is_repeat for row in drawn(quoting)[0]) == 1
    assert leaks(quoting, asked) == set()


def test_items_that_were_renamed_count_and_none_comes_back(project):
    texts = {f"{PHRASE} one": "a", f"{PHRASE} two": "a", "other": "a1"}
    rows = [{"id": i, "text": text, "label": "pass", "split": "dev"} for text, i in texts.items()]
    load(project, rows)
    assert sum("#" in item.id for item in items_in(project, "dev")) == 2
    forget(project, "a")
    load(project, rows)
    assert list(label_store(project).items) == ["a1"]
    assert leaks(project) == set()


def test_a_verdict_that_was_only_shown_goes(quoting):
    quoting.set(inline={"enabled": True, "compute_on_demand": True})
    rows = quoting.write_logs(quoting.rows(6).with_columns(text=PHRASE + pl.col("id")))
    with serving(quoting.config) as url, Labeller(url, "a", criterion="good") as labeller:
        shown = next(id_ for id_ in rows["id"] if labeller.do("verdict", id=id_)["verdict"])
    quoting.write_logs(rows.filter(pl.col("id") != shown))
    assert leaks(quoting) == {"cache"}
    forget(quoting, shown)
    assert leaks(quoting) == set()


def test_a_store_of_the_first_release_forgets_a_row_of_its_audit(project):
    shutil.unpack_archive(Path(__file__).parents[1] / "stores/format-1.zip", project.folder)
    first, *others = drawn(project)[0]
    ids = [first.item.id, "test-1", "dev-1", f"{day(3)}-0"]
    texts = [first.item.fields["text"], "test item 1.", "dev item 1."]
    assert all(leaks(project, text) for text in texts)
    assert forget(project, *ids).found == 4
    assert not any(leaks(project, text) for text in texts)
    assert drawn(project) == [others]
    assert all_verified(project)
    files = stored(project)
    assert forget(project, *ids).erased == []
    assert stored(project).keys() == files.keys()
