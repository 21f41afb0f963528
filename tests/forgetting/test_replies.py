"""The routes from an id to its replies, and what other rows keep."""

import json
import shutil

import polars as pl
import pytest

import judgelib
from judgelib.judge import stored as stored_replies
from judgelib.store.bucket import Bucket
from judgelib.store.leases import in_use
from judgelib.testing import verdict
from tests.conftest import DAY, day
from tests.forgetting.planted import PHRASE, ROW, cached, forget, holders, leaks, plant, stored
from tests.store.test_s3 import BUCKET, ROOT, s3  # noqa: F401

RAW = judgelib.Options(uncalibrated=True)


def delete_from_logs(project, rows=None):
    project.write_logs((plant(project) if rows is None else rows).filter(pl.col("id") != ROW))


def leave_uncounted(project):
    """As a run does that is killed after its calls."""
    for folder in "tallies", "verdicts", "metrics", "publications", "judges":
        shutil.rmtree(project.store / folder)


def test_only_the_rows_words_and_id_go_and_the_day_is_unchanged(published):
    before, files = published.verdicts(), stored(published)
    assert leaks(published) == {"cache", "tallies", "verdicts"}
    result = forget(published)
    assert (result.found, result.not_found, result.gaps) == (1, [], [])
    assert leaks(published) == leaks(published, ROW) == set()
    is_kept = pl.col("id") != ROW
    assert published.verdicts().equals(
        before.with_columns(pl.when(is_kept).then("id"), pl.when(is_kept).then("reasoning"))
    )
    changed = {path for path, _ in files.items() - stored(published).items()}
    assert sorted(path.partition("/")[0] for path in changed) == ["cache", "tallies", "verdicts"]
    assert judgelib.explain(published.config, DAY)[0].is_verified
    assert published.run("--uncalibrated", code=4)["days"][0]["action"] == "unchanged"


def test_nothing_is_bought_again_even_by_a_new_parser(published, monkeypatch):
    forget(published)
    monkeypatch.setattr(stored_replies, "PARSER_VERSION", 99)
    published.write_logs(published.rows(2, start=100), "late.parquet")
    assert published.run("--uncalibrated", code=4)["calls"] == 2
    assert published.overall()["n_judged"] == 32
    assert leaks(published) == set()


def test_a_deleted_row_is_found_by_its_verdict_under_every_template(published):
    published.set(criteria__good__input="Answer: {{ text }}")
    judgelib.backfill(published.config, DAY, DAY, RAW, shadow=True)
    delete_from_logs(published)
    forget(published)
    assert leaks(published) == set()
    assert cached(published)["reasoning"].null_count() == 2


@pytest.mark.parametrize("change", ["none", "deleted", "template"])
def test_replies_that_were_never_counted_are_found(published, change):
    leave_uncounted(published)
    if change == "deleted":
        delete_from_logs(published)
    elif change == "template":
        published.set(criteria__good__input="Answer: {{ text }}")
    forget(published)
    assert leaks(published) == set()
    replies = cached(published)
    assert replies["label"].count() == 30
    assert replies["reasoning"].null_count() == (30 if change == "template" else 1)


@pytest.mark.parametrize(
    ("logs", "template"),
    [
        ({"derive": {"said": "trim(text)"}, "where": "product <> 'z'"}, "{{ said }}"),
        ({"group": {"order_by": "at"}}, "{% for r in rows %}{{ r.text }} {% endfor %}"),
    ],
)
def test_derived_columns_and_traces_are_read_as_a_run_reads_them(quoting, logs, template):
    quoting.set(logs=quoting.settings["logs"] | logs, criteria__good__input=template)
    quoting.write_logs(plant(quoting))
    quoting.write_logs(quoting.rows(30).with_columns(text=pl.lit("fine")), "earlier.parquet")
    quoting.run("--uncalibrated", code=4)
    leave_uncounted(quoting)
    assert leaks(quoting) == {"cache"}
    assert forget(quoting).gaps == []
    assert leaks(quoting) == set()
    assert cached(quoting)["reasoning"].null_count() == 1


def test_a_row_with_the_same_text_keeps_its_label_and_not_the_shared_words(quoting):
    for n in range(2):
        quoting.write_logs(plant(quoting, places=(7, 8), day=day(n)), f"{n}.parquet")
    judgelib.backfill(quoting.config, DAY, day(1), RAW)
    forget(quoting)
    assert leaks(quoting) == set()
    silent = quoting.verdicts(day(1)).filter(pl.col("reasoning").is_null())
    assert sorted(silent.select("id", "label").rows()) == [
        (f"{day(1)}-{n}", "pass") for n in (7, 8)
    ]


@pytest.mark.parametrize("is_logged", [True, False])
def test_rows_that_got_the_same_words_keep_them(project, server, is_logged):
    server.judge = lambda request: verdict("pass", "Fine.", thinking=request.trace)
    project.write_logs(plant(project))
    project.run("--uncalibrated", code=4)
    if not is_logged:
        delete_from_logs(project)
    forget(project)
    assert leaks(project) == set()
    assert project.verdicts()["reasoning"].null_count() == 1
    assert cached(project)["reply"].to_list().count(b"") == (1 if is_logged else 30)


def test_damaged_replies_go_and_damaged_verdicts_are_reported(published):
    [replies] = published.store.glob("cache/*/*/*")
    for path in replies, published.store / f"verdicts/dt={DAY}/good.parquet":
        path.write_bytes(path.read_bytes()[:-20] + PHRASE.encode())
    (ids := published.folder / "ids.txt").write_text(ROW)
    assert "was not searched" in published.cli("forget", "--ids", ids, "-y", code=4).stdout
    assert leaks(published) == {"verdicts"}


def test_logs_that_are_gone_stop_nothing(published):
    shutil.rmtree(published.folder / "logs")
    assert "The logs were not searched" in forget(published).gaps[0]
    assert leaks(published) == set()
    assert cached(published)["reasoning"].null_count() == 1


def test_nothing_is_erased_by_a_dry_run_or_without_a_yes(published):
    (ids := published.folder / "ids.txt").write_text(f"{ROW}\nnobody\n")
    before = published.stored_files()
    plan = json.loads(published.cli("forget", "--ids", ids, "--dry-run", "-y", "--json").stdout)
    assert (plan["found"], plan["not_found"], len(plan["erased"])) == (1, ["nobody"], 3)
    for answer in "", "n\n":
        assert "Would erase" in published.cli("forget", "--ids", ids, input=answer, code=2).stderr
    assert published.stored_files() == before
    assert "Erased:" in published.cli("forget", "--ids", ids, input="y\n").stdout


def test_it_refuses_while_a_job_or_a_batch_is_under_way(published):
    store = Bucket(published.config.store)
    with in_use(store), pytest.raises(judgelib.Stopped, match="is using the store"):
        forget(published)
    store.put("batches/v_0/waiting.json", b"{}")
    with pytest.raises(judgelib.Stopped, match="batch is outstanding"):
        forget(published)
    assert leaks(published) == {"cache", "tallies", "verdicts"}


def test_it_works_on_an_object_store(quoting, s3):  # noqa: F811
    quoting.set(store=f"{ROOT}/store")
    quoting.write_logs(plant(quoting))
    quoting.run("--uncalibrated", code=4)

    def objects():
        keys = (found["Key"] for found in s3.list_objects_v2(Bucket=BUCKET)["Contents"])
        return {key: s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}

    assert holders(objects())
    forget(quoting)
    assert not holders(objects())
    assert judgelib.explain(quoting.config, DAY)[0].is_verified
