"""`logs.where`, `logs.derive` and crossed segments."""

import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import judgelib
from judgelib.config.logs import crossed
from judgelib.judge.prompt import Judge
from judgelib.logs.lookup import LogLookup
from judgelib.store.bucket import Bucket
from judgelib.store.metrics import read_publication
from tests.conftest import DAY, day, fill_in


def mixed(project, prod=50, staging=150):
    """Staging always fails, so any of it in a figure shows."""
    rows = project.rows(prod).with_columns(env=pl.lit("prod"))
    other = project.rows(staging, bad=staging, start=prod).with_columns(env=pl.lit("staging"))
    return pl.concat([rows, other]).sample(fraction=1, shuffle=True, seed=0)


def sizes(project, dimension):
    rows = project.metrics().filter(dimension=dimension)
    return dict(rows.select("segment", "n_rows").rows())


def labelled_segments(project, dimension):
    """Those that the published figures have labels for."""
    [reading, *_] = read_publication(Bucket(project.config.store), DAY, "good").basis.test.readings
    return {segment for own, segment, _ in reading.segments if own == dimension}


def test_rows_that_the_filter_removes_are_no_part_of_the_traffic(calibrated, server):
    calibrated.write_logs(mixed(calibrated), row_group_size=30)
    calibrated.set(logs__where="env = 'prod'")
    assert calibrated.run()["calls"] == 50
    overall = calibrated.overall()
    assert (overall["n_rows"], overall["n_unjudged"], overall["raw_rate"]) == (50, 0, 0.8)
    assert calibrated.run()["days"][0]["action"] == "unchanged"
    judgelib.sample_audit(calibrated.config, DAY, calibrated.folder / "sheet.csv", size=200)
    drawn = pl.read_csv(calibrated.folder / "sheet.csv")["id"]
    assert set(drawn) == set(calibrated.verdicts()["id"])


def test_a_new_filter_replaces_a_day_only_when_asked_and_buys_nothing(calibrated):
    calibrated.write_logs(mixed(calibrated))
    calibrated.run()
    calibrated.set(logs__where="env IN ('prod')")
    [held] = calibrated.run(code=4)["days"]
    assert (held["action"], "--replace" in held["note"]) == ("held", True)
    assert calibrated.run("--replace")["calls"] == 0
    assert calibrated.overall()["n_rows"] == 50


def test_other_traffic_may_have_another_schema_and_values_that_fail(calibrated):
    calibrated.write_logs(calibrated.rows(20).with_columns(n=pl.lit("7")), "env=prod/a.parquet")
    junk = calibrated.rows(500, start=20).drop("text").with_columns(n=pl.lit("x"), at=pl.lit("?"))
    calibrated.write_logs(junk, "env=dev/a.parquet")
    derive = {"next": "CAST(n AS INT) + 1"}
    calibrated.set(logs__where="env = 'prod'", logs__derive=derive, logs__segments=["next"])
    calibrated.run()
    assert sizes(calibrated, "next") == {"8": 20}


def test_rows_without_a_time_are_a_share_of_the_traffic_and_not_of_the_files(calibrated):
    rows = mixed(calibrated, prod=20, staging=980)
    is_lost = pl.col("id").is_in([f"{DAY}-{n}" for n in range(4)])
    calibrated.write_logs(rows.with_columns(at=pl.when(~is_lost).then("at")))
    calibrated.set(logs__where="env = 'prod'")
    calibrated.run(code=4)
    assert calibrated.overall()["status"] == "incomplete"


@pytest.mark.parametrize("layout", ["struct", "map", "json"])
@pytest.mark.parametrize("plan", ["attributes.plan", "attributes['plan']", "attributes->>'plan'"])
def test_sql_reaches_into_a_struct_a_map_and_json(project, layout, plan):
    values = [{"plan": "gold", "app.env": "prod"}, {"app.env": "prod"}, {"app.env": "dev"}, None]
    column = {
        "struct": pa.array(values),
        "map": pa.array(values, pa.map_(pa.string(), pa.string())),
        "json": pa.array([value and json.dumps(value) for value in values]),
    }[layout]
    table = project.rows(4).to_arrow().append_column("attributes", column)
    (project.folder / "logs").mkdir()
    pq.write_table(table, project.folder / "logs/a.parquet")
    project.set(
        logs__where="""attributes."app.env" = 'prod'""",
        logs__derive={"tier": f"UPPER({plan})"},
        criteria__good__input="{{ tier }}: {{ text }}",
    )
    [entry] = judgelib.plan(project.config, DAY).criteria
    assert (entry.rows, entry.user_prompt.split("\n")[1][:10]) == (2, "GOLD: fine")


def test_a_column_that_a_file_lacks_is_null_of_any_type(project):
    project.write_logs(
        project.rows(3).with_columns(ms=500, test=False, note=pl.lit("A")), "new.parquet"
    )
    project.write_logs(project.rows(4, start=3), "old.parquet")
    project.set(logs__where="(ms > 100 AND LOWER(note) = 'a') OR ms IS NULL")
    assert judgelib.plan(project.config, DAY).criteria[0].rows == 7
    project.set(logs__where="ABS(ms) > 100 AND LOWER(note) = 'a' AND NOT (test OR test)")
    assert judgelib.plan(project.config, DAY).criteria[0].rows == 3


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("evn = 'prod'", "no column 'evn'. Did you mean 'env'?"),
        ('env = "prod"', "Text goes in single quotes"),
        ("evn.name = 'prod'", "no column 'evn.name'"),
        ("env = ", "Write one SQL expression"),
        ("env = 'prod' extra", "Write one SQL expression"),
        ("env = 'prod') OR (1 = 1", "a bracket is closed"),
        ("LOWER(env = 'prod'", "a bracket is not closed"),
        ("env > 3", "TRY_CAST"),
        ("CAST(text AS INT) > 3", "TRY_CAST"),
        ("env", "not true or false"),
        ("LENGTH(env) > AVG(LENGTH(env))", "an aggregate is not allowed"),
        ("COUNT(env) OVER () < 5", "OVER is not allowed"),
        ("ROW_NUMBER() < 5", "ROW_NUMBER is not allowed"),
        ("random() < 0.5", "random is not allowed"),
        ("at < CURRENT_DATE", "CURRENT_DATE is not allowed"),
        ("env IN (SELECT a FROM read_csv('x.csv'))", "SELECT is not allowed"),
    ],
)
def test_a_bad_filter_is_refused_before_any_call(project, server, sql, message):
    project.write_logs(mixed(project))
    project.set(logs__where=sql)
    error = project.cli("run", "--date", DAY, "--uncalibrated", code=2).stderr
    assert "logs.where" in error
    assert message in error
    assert "answer" not in error
    assert not server.requests


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        ({"unused": "UPPER(prodcut)"}, "logs.derive.unused: the logs have no column 'prodcut'"),
        ({"product": "UPPER(product)"}, "the logs have a column 'product'"),
        ({"a": "a + 1"}, "no column 'a'"),
    ],
)
def test_a_bad_derived_column_is_refused(project, derive, message):
    project.write_logs(5)
    project.set(logs__derive=derive)
    assert message in project.cli("plan", "--date", DAY, code=2).stderr


def test_words_inside_text_are_only_text(project):
    project.write_logs(project.rows(3).with_columns(note=pl.lit("select (a.b) -- it's now()")))
    project.set(logs__where="note = 'select (a.b) -- it''s now()' -- a comment (")
    assert judgelib.plan(project.config, DAY).criteria[0].rows == 3


def test_the_time_may_be_derived(calibrated):
    calibrated.write_logs(calibrated.rows(10).drop("at"))
    calibrated.set(logs__derive={"at": f"DATE '{DAY}'"})
    assert calibrated.run()["calls"] == 10
    assert judgelib.plan(calibrated.config, day(1)).calls == 0


def test_only_derived_columns_that_a_judge_reads_are_part_of_its_version(project):
    def version(**derive):
        project.set(logs__derive=derive)
        return judgelib.plan(project.config, DAY).criteria[0].judge_version

    project.write_logs(3)
    assert version() == version(size="LENGTH(text)")
    project.set(criteria__good__input="{{ loud }}")
    first = version(cut="LEFT(text, 5)", loud="UPPER(cut)")
    assert first == version(other="1", cut="LEFT(text, 5)", loud="UPPER(cut)")
    assert first != version(cut="LEFT(text, 6)", loud="UPPER(cut)")


def test_labels_follow_a_change_of_the_sql_behind_their_text_and_segment(project, server):
    project.write_logs(300)
    derive = {"shown": "'1 ' || text", "shelf": "product"}
    project.set(logs__derive=derive, logs__segments=["shelf"], criteria__good__input="{{ shown }}")
    project.run("--uncalibrated", code=4)
    judgelib.sample_audit(project.config, DAY, sheet := project.folder / "sheet.csv", size=60)
    fill_in(sheet)
    judgelib.import_labels(project.config, sheet)
    project.run()

    server.requests.clear()
    project.set(logs__derive={"shown": "'2 ' || text", "shelf": "UPPER(product)"})
    judgelib.calibrate(project.config)
    project.run()
    assert {request.trace.split("\n")[1][:2] for request in server.requests} == {"2 "}
    assert len(server.requests) == 300
    assert project.metrics()["segment"].to_list() == ["all", "A", "B", "C"]
    assert labelled_segments(project, "shelf") == {"A", "B", "C"}


def test_a_list_of_segments_is_crossed(drawn):
    rows = drawn.rows(1000).with_columns(locale=pl.Series(["en", "a|b", None, "en"] * 250))
    drawn.write_logs(rows)
    drawn.set(logs__segments=["product", ["product", "locale"]])
    assert drawn.run()["calls"] == 0
    counts = rows.fill_null("(none)").group_by("product", "locale").len().rows()
    assert sizes(drawn, "product | locale") == {crossed(parts): n for *parts, n in counts}
    assert r"a | a\|b" in sizes(drawn, "product | locale")
    assert sum(sizes(drawn, "product").values()) == 1000


def test_drawn_labels_inform_their_crossed_segment(project):
    project.write_logs(project.rows(400).with_columns(locale=pl.Series(["en", "fr"] * 200)))
    project.set(logs__segments=[["product", "locale"]])
    project.run("--uncalibrated", code=4)
    judgelib.sample_audit(project.config, DAY, sheet := project.folder / "sheet.csv", size=60)
    fill_in(sheet)
    judgelib.import_labels(project.config, sheet)
    project.run()
    assert labelled_segments(project, "product | locale") == set(sizes(project, "product | locale"))


@pytest.mark.parametrize(
    "sql",
    ["STRING_TO_ARRAY(text, ' ')", "EXTRACT(hour FROM at)", "CAST(at AS TEXT)", "LEFT(day, 7)"],
)
def test_a_column_derived_from_a_stored_item_reads_as_in_a_run(project, sql):
    project.write_logs(project.rows(1).with_columns(day=pl.lit(str(DAY))))
    [row] = LogLookup(project.config).fetch([f"{DAY}-0"]).values()
    project.set(logs__derive={"x": sql}, criteria__good__input="{{ x }}")
    shown = Judge.from_config(project.config, "good").render_item(row.fields)
    assert judgelib.plan(project.config, DAY).criteria[0].user_prompt.split("\n")[1] == shown


def test_a_filtered_day_that_is_cached_needs_no_ray_wherever_its_rows_lie(calibrated, monkeypatch):
    rows = calibrated.rows(1000).with_columns(is_prod=pl.int_range(1000) < 10)
    calibrated.write_logs(rows, row_group_size=10)
    calibrated.set(logs__where="is_prod")
    calibrated.run()
    monkeypatch.setattr("judgelib.engine.executors.placement.RAY_FROM_CALLS", 20)
    calibrated.write_logs(rows, row_group_size=10)
    record = calibrated.run()
    assert (record["engine"], record["days"][0]["action"]) == ("local", "published")


@pytest.mark.parametrize("bad", [0, 1])
def test_a_value_that_an_expression_fails_on_stops_only_its_own_day(calibrated, bad):
    for offset in 0, 1:
        size = pl.lit("large" if offset == bad else "3")
        rows = calibrated.rows(20, day=day(offset)).with_columns(size=size)
        calibrated.write_logs(rows, f"{offset}.parquet")
    calibrated.set(logs__derive={"n": "CAST(size AS INT)"}, logs__segments=["n"])
    with pytest.raises(judgelib.InputError, match=r"logs\.derive\.n"):
        judgelib.backfill(calibrated.config, DAY, day(1))
    assert calibrated.overall(day=day(1 - bad))["n_judged"] == 20
