"""However the rows are cut up among tasks, the figures are those of a plain reckoning."""

import hashlib
import random
from datetime import UTC, date, datetime, timedelta
from unittest.mock import patch

import polars as pl
import pytest

import judgelib
from judgelib.days import batch, fragments
from judgelib.engine.executors import exchange, in_process
from judgelib.errors import LogsChanged
from judgelib.judge.prompt import content_key
from judgelib.logs.files import LogFile
from judgelib.runs import run_plan
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import latest_day_counts
from judgelib.testing import completion

DAYS = [date(2026, 12, 31), date(2027, 1, 1)]


@pytest.fixture
def tiny_partitions(monkeypatch):
    """Dozens of partitions, several rounds of exchange, and every block on disk."""

    def cut():
        monkeypatch.setattr(exchange, "PARTITION_ROWS", 400)
        monkeypatch.setattr(exchange, "FAN_OUT", 3)
        monkeypatch.setattr(batch, "KEY_PARTITION_ROWS", 300)
        monkeypatch.setattr(fragments, "LEAST_ROWS", 1)
        monkeypatch.setattr(in_process, "MEMORY_BYTES", 0)

    return cut


def write_messy_logs(project, seed):
    """Copies of ids across files, texts that recur across days, and rows with nothing to judge."""
    rng = random.Random(seed)
    rows = pl.DataFrame(
        {
            "id": None if rng.random() < 0.005 else f"r{rng.randrange(2500)}",
            "at": datetime(*rng.choice(DAYS).timetuple()[:3], tzinfo=UTC)
            + timedelta(seconds=rng.randrange(3)),
            "text": "" if rng.random() < 0.005 else f"{rng.choice(['BAD', 'a', 'b'])} {n % 700}",
            "product": rng.choices("abc", [20, 5, 1])[0],
            "chat": f"c{rng.randrange(900)}",
        }
        for n in range(4000)
    )
    canned = pl.format("canned {}", pl.row_index() % 3)
    rows = rows.with_columns(text=pl.when(pl.row_index() % 10 < 3).then(canned).otherwise("text"))
    for number, part in enumerate(rows.iter_slices(350)):
        project.write_logs(part, f"part-{number}.parquet", row_group_size=100)
    project.set(logs__segments=["product"])
    latest = pl.struct(pl.col("at").dt.date(), "id").is_last_distinct() | pl.col("id").is_null()
    return rows.sort("at", maintain_order=True).filter(latest)


def day_counts(project, day=DAYS[1], criterion="good"):
    [version] = (project.store / "tallies" / criterion).iterdir()
    return latest_day_counts(Bucket(str(project.store)), criterion, version.name, day)


def write_texts(project, sizes, total):
    """So many rows of each of these texts, and distinct ones up to the total."""
    texts = pl.Series([text for text, size in sizes.items() for _ in range(size)])
    rows = project.rows(total, bad=0)
    return project.write_logs(rows.with_columns(text=texts.append(rows["text"][len(texts) :])))


def backfill(project, store, engine="local"):
    project.set(store=store)
    project.store = project.folder / store
    project.calibrate()
    options = judgelib.Options(placement=judgelib.Placement(engine=engine))
    record = judgelib.backfill(project.config, *DAYS, options)
    days = [(d.outcomes, d.duplicate_ids, d.differing_ids) for d in record.days]
    verdicts = [project.verdicts(day).sort(pl.all()).rows() for day in DAYS]
    common = [day_counts(project, day).common_texts for day in DAYS]
    assert all(common)
    return record.calls, days, verdicts, common, [project.figures(day=day).rows() for day in DAYS]


@pytest.mark.parametrize("cluster", [None, "chat"])
@pytest.mark.parametrize("sample", ["all", "auto", {"rows": 300}, {"fraction": 0.3}], ids=str)
def test_partitions_change_no_call_verdict_or_figure(project, tiny_partitions, sample, cluster):
    write_messy_logs(project, seed=len(str(sample)))
    project.set(sample=sample, logs__cluster=cluster)
    whole = backfill(project, "whole")
    tiny_partitions()
    assert backfill(project, "cut") == whole


def test_ray_gives_the_same_and_its_driver_reads_no_row(project, tiny_partitions, monkeypatch):
    write_messy_logs(project, seed=0)
    project.set(sample={"rows": 900}, logs__cluster="chat")
    whole = backfill(project, "whole")
    project.set(store="ray")
    project.calibrate()  # it reads replies, which the driver of a run must not
    monkeypatch.setattr(project, "calibrate", lambda: None)
    tiny_partitions()
    for reader in (
        "logs.files.LogFile.read",
        "engine.executors.ray_task.RayBlock.load",
        "days.replies._placed",
    ):
        monkeypatch.delattr(f"judgelib.{reader}")
    assert backfill(project, "ray", engine="ray") == whole


@pytest.mark.extra
def test_a_tasks_warning_reaches_the_driver(calibrated, server):
    calibrated.write_logs(50)
    calibrated.run()
    next(calibrated.store.glob("cache/*/dt=*/*")).write_bytes(b"damaged")
    (calibrated.folder / "logs/part.parquet").touch()
    driver = calibrated.spawn("run", "--date", calibrated.day, "--engine", "ray")
    assert "now in quarantine/" in driver.communicate(timeout=120)[1]
    assert (driver.returncode, server.calls) == (0, 100)


def test_each_id_gets_the_verdict_of_its_latest_copy_and_each_text_one_call(
    project, tiny_partitions
):
    kept = write_messy_logs(project, seed=1)
    tiny_partitions()
    calls = backfill(project, "store")[0]
    sendable = kept.drop_nulls("id").filter(pl.col("text") != "")
    assert calls == sendable["text"].n_unique()
    for day in DAYS:
        rows = sendable.filter(pl.col("at").dt.date() == day)
        expected = {id_: "BAD" not in text for id_, text in rows.select("id", "text").rows()}
        assert dict(project.verdicts(day).drop_nulls("passed")["id", "passed"].rows()) == expected
        sizes = kept.filter(pl.col("at").dt.date() == day)["product"].value_counts().sort("product")
        assert project.metrics(day)["segment", "n_rows"].rows()[1:] == sizes.rows()


@pytest.mark.parametrize(
    ("sizes", "total", "common"),
    [
        ({"a": 20, "b": 19}, 100, ["a"]),
        ({"a": 30, "b": 29, "rest": 1400}, 1500, ["rest", "a"]),
        ({"a": 20, "garbled": 1000, "": 1000}, 2100, ["a"]),
        ({"b": 1}, 100, []),
    ],
    ids=["twenty rows", "two percent", "of the judged rows", "distinct"],
)
def test_a_common_text_has_enough_rows_and_share(
    calibrated, server, tiny_partitions, sizes, total, common
):
    write_texts(calibrated, sizes, total)
    judge = server.judge
    server.judge = lambda call: completion("No label.") if "garbled" in call.trace else judge(call)
    tiny_partitions()
    judgelib.run(calibrated.config, DAYS[1])
    found = day_counts(calibrated).common_texts
    assert [text.key for text in found] == [content_key(text).hex() for text in common]


def test_common_texts_have_their_own_keys_under_each_judge_and_ties_go_by_key(project):
    texts = [f"canned {n}" for n in range(50)]
    keys = sorted(content_key(text).hex() for text in texts)
    assert keys[0].startswith("0")  # which hex must not drop
    write_texts(project, dict.fromkeys(texts, 20), 1000)
    project.set(criteria__kind={"rubric": "Pass a kind answer.", "input": "{{ text }}"})
    judgelib.backfill(project.config, *DAYS, judgelib.Options(uncalibrated=True))
    for name in "good", "kind":
        assert [text.key for text in day_counts(project, criterion=name).common_texts] == keys


def test_a_common_texts_shares_are_by_weight_in_each_segment_that_has_it(calibrated):
    number = pl.row_index()
    rows = calibrated.rows(30_000, bad=0).with_columns(
        product=pl.when(number < 300).then(pl.lit("rare")).otherwise("product")
    )
    is_canned = pl.col("product").is_in(["a", "rare"]) & (number % 3 == 0)
    text = pl.when(is_canned).then(pl.lit("BAD")).otherwise(pl.format("fine {}", number % 200))
    rows = calibrated.write_logs(rows.with_columns(text=text))
    calibrated.set(sample="auto", logs__segments=["product"])
    calibrated.run("--engine", "local")
    judged = calibrated.verdicts().join(rows, on="id")
    assert judged["weight"].n_unique() > 1

    def share(rows):
        return pytest.approx(rows.filter(text="BAD")["weight"].sum() / rows["weight"].sum())

    [found] = day_counts(calibrated).common_texts
    assert (found.id, found.label) == (judged.filter(text="BAD")["id"].min(), "fail")
    assert found.shares == [
        ("overall", "all", share(judged)),
        *(("product", name, share(judged.filter(product=name))) for name in ("a", "rare")),
    ]


def test_common_texts_outlive_a_change_of_passing(calibrated, monkeypatch):
    write_texts(calibrated, {"BAD": 30}, 100)
    calibrated.run()
    [before] = day_counts(calibrated).common_texts
    calibrated.set(criteria__good__passing=["fail"])
    monkeypatch.delattr("judgelib.logs.files.LogFile.read")
    calibrated.run()
    after = day_counts(calibrated)
    assert (after.passing, after.common_texts) == (["fail"], [before])


def test_a_sample_of_n_rows_is_the_n_lowest_hashes(calibrated, tiny_partitions):
    ids = calibrated.write_logs(3000, row_group_size=100)["id"]
    calibrated.set(sample={"rows": 200})
    tiny_partitions()
    calibrated.run()
    lowest = sorted(ids, key=lambda id_: hashlib.sha256(id_.encode()).digest())[:200]
    assert set(calibrated.verdicts()["id"]) == set(lowest)


def test_only_sampled_rows_are_rendered(calibrated, monkeypatch):
    rows = calibrated.write_logs(3000)
    calibrated.write_logs(rows, "copies.parquet")
    calibrated.set(sample={"rows": 100})
    rendered, render = set(), judgelib.judge.prompt.Judge.render

    def spy(judge, table, found=None):
        rendered.update(table["text"].to_pylist())
        return render(judge, table, found)

    monkeypatch.setattr(judgelib.judge.prompt.Judge, "render", spy)
    assert calibrated.run()["days"][0]["duplicate_ids"] == 3000
    assert len(rendered) == 100


def test_a_change_of_passing_needs_only_the_stored_counts(calibrated, server, monkeypatch):
    calibrated.set(logs__cluster="product", logs__segments=["product"])
    calibrated.write_logs(500)
    calibrated.run()
    calibrated.set(criteria__good__passing=["fail"])
    with monkeypatch.context() as unreadable:
        unreadable.delattr("judgelib.logs.files.LogFile.read")
        calibrated.run()
    figures, verdicts = calibrated.figures(), calibrated.verdicts().sort("id")
    assert (figures["n_passed"][0], verdicts["passed"].sum(), server.calls) == (100, 100, 500)
    calibrated.cli("explain", "--date", calibrated.day)
    (calibrated.folder / "logs/part.parquet").touch()
    calibrated.run()
    assert calibrated.figures().equals(figures)
    assert calibrated.verdicts().sort("id").equals(verdicts)


def test_a_damaged_page_of_verdicts_does_not_block_a_change_of_passing(calibrated, server):
    calibrated.write_logs(500)
    calibrated.run()
    [file] = calibrated.store.glob("tallies/*/*/*/*.parquet")
    content = file.read_bytes()
    file.write_bytes(content[:300] + bytes(50) + content[350:])
    calibrated.set(criteria__good__passing=["fail"])
    calibrated.run()
    assert (calibrated.verdicts()["passed"].sum(), server.calls) == (100, 500)


def test_borrowing_one_reply_moves_no_other_and_changes_no_other_row(
    calibrated, server, monkeypatch
):
    earlier = calibrated.write_logs(calibrated.rows(400, day=DAYS[0]), "earlier.parquet")
    calibrated.run(day=DAYS[0])
    calibrated.write_logs(calibrated.rows(1).with_columns(text=earlier["text"][:1]))
    columns, keep = set(), in_process._Blocks.keep
    monkeypatch.setattr(
        in_process._Blocks, "keep", lambda *args: columns.update(args[1].columns) or keep(*args)
    )
    calibrated.run()
    assert ("key" in columns, "reply" in columns, server.calls) == (True, False, 400)
    assert pl.read_parquet(calibrated.store / f"cache/*/dt={DAYS[1]}/*").height == 1


def test_a_cache_that_tasks_cannot_open_is_an_error_and_no_endless_loop(calibrated, monkeypatch):
    calibrated.write_logs(50)
    calibrated.run()
    (calibrated.folder / "logs/part.parquet").touch()

    def missing(*_):
        raise FileNotFoundError

    monkeypatch.setattr("judgelib.store.cache.open_table", missing)
    assert "must reach the store" in calibrated.cli("run", "--date", DAYS[1], code=2).stderr


def test_planning_again_does_not_retry_a_row_twice(calibrated, server):
    calibrated.write_logs(calibrated.rows(30))
    calibrated.write_logs(calibrated.rows(1, day=DAYS[0]), "earlier.parquet")
    server.judge = lambda _: completion("No label.")
    calibrated.run(code=4)
    read, failures = LogFile.read, [LogsChanged("once")]

    def fail_once_after_the_retries(*arguments):
        if server.calls >= 60 and failures:
            raise failures.pop()
        return read(*arguments)

    with (
        patch.object(LogFile, "read", fail_once_after_the_retries),
        patch.object(run_plan, "BATCH_ROWS", 1),
    ):
        calibrated.run("--retry-unjudged", "--catch-up", 1, code=4)
    assert (failures, server.calls) == ([], 61)
