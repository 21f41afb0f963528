import csv
import json
import shutil
from datetime import UTC, datetime

import polars as pl
import pytest

import judgelib
from judgelib.judge.prompt import enclose
from judgelib.questions.query import Query
from judgelib.questions.slices import Slicing
from judgelib.questions.themes import themes_on
from judgelib.testing import Simulator, verdict
from tests.conftest import DAY, Project, day

OURS = ["criterion", "id", "time", "label", "reasoning", "weight", "trace"]


def reasoned(request):
    """Fails what says BAD: for its tone if it says rude, and else for what it says."""
    if "BAD" not in request.trace:
        return verdict("pass")
    if "rude" in request.trace:
        return verdict("fail", "Its tone was hostile.")
    return verdict("fail", f'The answer "{request.trace}" is wrong.')


@pytest.fixture
def server():
    with Simulator(reasoned) as simulator:
        yield simulator


def publish(project, rows, when=DAY):
    project.write_logs(rows, f"{when}.parquet")
    judgelib.run(project.config, when, judgelib.Options(uncalibrated=True, logs_moved=True))


@pytest.fixture(scope="module")
def two_days(tmp_path_factory):
    """Each has 60 rows. Of the second's 30 failures, 20 are of a new kind."""
    with Simulator(reasoned) as simulator:
        project = Project(tmp_path_factory.mktemp("failures"), simulator.url)
        publish(project, project.rows(60, bad=10, day=day(-1)), day(-1))
        rude = pl.when(pl.int_range(60) < 20).then(pl.col("text") + " rude").otherwise("text")
        publish(project, project.rows(60, bad=30).with_columns(text=rude))
    return project


@pytest.fixture
def judged(two_days, project):
    for folder in "logs", "store":
        shutil.copytree(two_days.folder / folder, project.folder / folder)
    return project


def written(project, **options):
    out = project.folder / "out.jsonl"
    judgelib.failures(project.config, DAY, out, overwrite=True, **options)
    return list(map(json.loads, out.read_bytes().splitlines()))


def ids(rows):
    return sorted(int(row["id"].rpartition("-")[2]) for row in rows)


def new_theme(project):
    return judgelib.why(project.config, DAY)[0].themes[0]


def test_a_row_has_its_verdict_its_trace_and_its_columns(judged):
    rows, text = written(judged), f"BAD answer {DAY}-0. rude"
    assert ids(rows) == list(range(30))
    ours = "good", f"{DAY}-0", f"{DAY}T12:00:00Z", "fail", "Its tone was hostile.", 1, text
    logged = {"logs.id": f"{DAY}-0", "at": f"{DAY} 12:00:00+00:00", "text": text}
    assert rows[0].items() >= (dict(zip(OURS, ours, strict=True)) | logged).items()


def test_a_filter_a_label_and_a_limit_choose_the_rows(judged):
    in_a = [row for row in written(judged) if row["product"] == "a"]
    assert written(judged, where="product = 'a'") == in_a != []
    assert ids(written(judged, label="PASS")) == list(range(30, 60))
    assert ids(written(judged, limit=5)) not in ([], list(range(5)))
    assert len(written(judged, limit=5)) == 5


def test_a_theme_has_the_rows_that_why_counted(judged):
    theme = new_theme(judged)
    assert (theme.name, theme.grew, theme.n_rows) == ("Its tone was hostile.", True, 20)
    assert ids(written(judged, theme=theme.id)) == list(range(20))


def test_the_themes_of_a_sampled_day_add_up_to_its_rows(project):
    project.set(sample={"rows": 40})
    publish(project, project.rows(150, bad=150))
    themes = themes_on(Query(project.config, "good", Slicing()), DAY).found
    assert project.verdicts()["weight"].sum() != pytest.approx(150, abs=1)
    assert [(theme.n_rows, theme.share) for theme in themes] == [(150, pytest.approx(1))]


def test_a_theme_from_before_the_day_was_judged_again_is_refused(judged):
    old = new_theme(judged).id
    publish(judged, judged.rows(70, bad=40))
    with pytest.raises(judgelib.InputError, match="has no theme"):
        written(judged, theme=old)


def test_without_logs_ids_and_reasoning_are_written_unless_a_filter_needs_them(judged):
    theme, out = new_theme(judged).id, judged.folder / "out.parquet"
    (judged.folder / f"logs/{DAY}.parquet").unlink()
    result = judged.cli("failures", "--date", DAY, "--theme", theme, "--out", out, code=4)
    assert "no longer have" in result.output
    rows = pl.read_parquet(out)
    assert (rows.columns, rows["reasoning"].count(), rows["trace"].count()) == (OURS, 20, 0)
    with pytest.raises(judgelib.InputError, match="--where needs them"):
        written(judged, where="product = 'a'")
    shutil.rmtree(judged.folder / "logs")
    assert len(written(judged)) == 30


def test_rows_that_the_logs_have_lost_are_written_once_and_without_traces(judged):
    judged.write_logs(judged.rows(60, bad=30)[10:], f"{DAY}.parquet")
    rows = written(judged)
    assert ids(rows) == list(range(30))
    assert ids(row for row in rows if row["trace"] is None) == list(range(10))


def test_a_forgotten_row_never_appears(judged):
    (path := judged.folder / "ids.txt").write_text(f"{DAY}-0\n")
    judgelib.forget(judged.config, path, dry_run=False)
    assert ids(written(judged)) == list(range(1, 30))
    assert new_theme(judged).n_rows == 19


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "product = 'z'"}, "true of no row"),
        ({"where": "prodct = 'a'"}, "no column 'prodct'"),
        ({"label": "fial"}, "Did you mean 'fail'"),
        ({"limit": 0}, "1 or more"),
        ({"day": day(5)}, "is not published"),
        ({"out": "logs/new.jsonl"}, "part of the logs"),
        ({"out": "store/new.csv"}, "part of the store"),
        ({"out": "new.xlsx"}, "End the file's name"),
        ({"out": "none/new.csv"}, "no local folder"),
        ({"out": "old.csv", "overwrite": False}, "exists"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(two_days, options, message):
    (old := two_days.folder / "old.csv").write_text("kept")
    options = {"day": DAY, "out": old, "overwrite": True} | options
    before = sorted(two_days.folder.rglob("*"))
    with pytest.raises(judgelib.InputError, match=message):
        judgelib.failures(two_days.config, **options | {"out": two_days.folder / options["out"]})
    assert (old.read_text(), sorted(two_days.folder.rglob("*"))) == ("kept", before)


def test_rules_that_are_newer_than_the_day_reach_every_column(project):
    secret = "jane@example.com"
    rows = project.rows(5, bad=5).with_columns(
        id=pl.col("id") + secret,
        text=pl.lit(f"BAD {secret}"),
        user=pl.struct(mails=pl.concat_list(pl.lit(secret))),
    )
    publish(project, rows)
    project.set(redact="email")
    rows = written(project)
    assert [(row["trace"], row["user"]) for row in rows] == [
        ("BAD [email]", {"mails": ["[email]"]})
    ] * 5
    assert "example.com" not in json.dumps(rows)


def test_the_trace_is_by_the_judge_of_the_day(project):
    project.set(logs__derive={"loud": "upper(text)"}, criteria__good__input="Q: {{ loud }}")
    project.set(redact=[{"pattern": "ANSWER"}])
    publish(project, 5)
    project.set(logs__derive={"loud": "lower(text)"}, criteria__good__input="{{ product }}")
    assert [row["trace"] for row in written(project)] == [f"Q: BAD [redacted] {DAY}-0."]


def test_a_trace_is_whole_though_the_filter_keeps_only_some_of_its_rows(project, server):
    project.set(logs__group={"order_by": "at"}, criteria__good__input="{{ rows | tojson }}")
    times = [datetime(2027, 1, 1, hour, tzinfo=UTC) for hour in (9, 8)]
    publish(project, pl.DataFrame({"id": "t", "at": times, "text": ["BAD", "Hello"]}))
    [row] = written(project, where="text = 'BAD'")
    assert enclose(row["trace"]) == server.requests[0].trace
    assert [span["text"] for span in row["rows"]] == ["Hello", "BAD"]
    assert row["time"] == f"{DAY}T08:00:00Z"


def test_files_of_different_schemas_and_two_criteria_make_one_table(project):
    project.set(criteria__other={"rubric": "Another.", "input": "{{ text }}"})
    first = project.rows(1, bad=1).with_columns(size=1, code=1, Label=pl.struct(a=1), big=2**60)
    project.write_logs(first, "first.parquet")
    publish(project, project.rows(1, bad=1, start=1).with_columns(size=2.5, code=pl.lit("x")))
    judgelib.failures(project.config, DAY, out := project.folder / "out.parquet")
    rows = pl.read_parquet(out).sort("criterion", "id")
    assert rows["criterion"].to_list() == ["good", "good", "other", "other"]
    assert rows.select("size", "code", "logs.Label", "big").rows()[:2] == [
        (1.0, "1", '{"a": 1}', 2**60),
        (2.5, "x", None, None),
    ]


def test_a_sheet_holds_no_formula_and_no_cell_too_long_for_one(project):
    columns = {"text": pl.lit("=BAD()"), "@at": -0.5, "long": pl.lit("x" * 40_000)}
    publish(project, project.rows(1).with_columns(**columns))
    [result] = judgelib.failures(project.config, DAY, out := project.folder / "out.csv")
    [row] = csv.DictReader(out.read_text("utf-8-sig").splitlines(keepends=True))
    assert (row["trace"], row["text"], row["'@at"]) == ("'=BAD()", "'=BAD()", "-0.5")
    assert len(row["long"]) < 32_767
    assert "cut" in result.notes[0]


def test_on_a_scale_the_low_scores_fail_and_what_does_not_apply_does_not(project):
    labels = ["1", "2", "3", "4", "n/a"]
    with Simulator(lambda request: verdict(request.trace.split()[1])) as simulator:
        project.set(endpoint__base_url=simulator.url, criteria__good__labels=labels)
        project.set(criteria__good__not_applicable=["n/a"], criteria__good__passing=["4"])
        publish(project, project.rows(5).with_columns(text=pl.Series(labels)))
    project.set(criteria__good__passing=[])
    assert [row["label"] for row in written(project)] == ["1", "2"]


def test_a_segment_is_a_traces_first_value_unless_another_row_is_asked_for(project):
    project.set(logs__group={"order_by": "step"})
    steps = {"id": ["s", "s", "t", "t", "u"], "step": range(5), "tool": ["a", "b", "b", "a", "a"]}
    publish(project, pl.DataFrame(steps).hstack(project.rows(5, bad=5).drop("id")))
    for in_row, expected in (None, ["t"]), ("any", ["s", "t"]), ("no", ["u"]):
        rows = written(project, segments=[("tool", "b")], in_row=in_row)
        assert sorted(row["id"] for row in rows) == expected
        assert "--segment" not in json.dumps(rows)


def test_a_day_of_many_partitions_gives_the_same_rows(judged, monkeypatch):
    judged.write_logs(judged.rows(60, bad=30)[25:], f"{DAY}.parquet")
    whole = written(judged)
    monkeypatch.setattr("judgelib.engine.executors.exchange.PARTITION_ROWS", 4)
    assert sorted(written(judged), key=str) == sorted(whole, key=str)
