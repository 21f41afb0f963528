"""`logs.group`: rows that share an id are one trace."""

import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import judgelib
from judgelib.days import fragments
from judgelib.engine.executors import exchange
from judgelib.judge.prompt import Judge
from judgelib.logs import traces
from judgelib.logs.lookup import LogLookup
from tests.conftest import DAY, day, fill_in

MIDNIGHT = datetime(DAY.year, DAY.month, DAY.day, tzinfo=UTC)


@pytest.fixture
def grouped(project):
    project.set(
        logs__group={"order_by": "at"},
        criteria__good__input="{% for r in rows %}{{ r.text }};{% endfor %}",
    )
    return project


def spans(*rows, **columns):
    """Each row is an id, the hours after midnight, and a text."""
    timed = [(id_, MIDNIGHT + timedelta(hours=hours), text) for id_, hours, text in rows]
    frame = pl.DataFrame(
        timed, {"id": pl.String, "at": pl.Datetime("us", "UTC"), "text": pl.String}, orient="row"
    )
    return frame.with_columns(**{name: pl.Series(values) for name, values in columns.items()})


def sent(server):
    return sorted(request.trace.split("\n")[1] for request in server.requests)


def judged(project, server, **options):
    """The texts that a run sends."""
    server.requests.clear()
    project.run("--uncalibrated", code=4, **options)
    return sent(server)


def test_a_trace_is_whole_across_files_and_midnight_and_counts_once(grouped, server):
    grouped.write_logs(spans(("early", -0.1, "e1")), f"dt={day(-1)}/a.parquet")
    today = spans(("a", 3, "a3"), ("early", 0.1, "e2"), ("late", 23.9, "l1"), ("a", 1, "a1"))
    grouped.write_logs(today, f"dt={DAY}/a.parquet", row_group_size=1)
    grouped.write_logs(spans(("a", 2, "a2"), extra=[1]), f"dt={DAY}/b.parquet")
    grouped.write_logs(spans(("late", 24.1, "l2"), ("b", 25, "b1")), f"dt={day(1)}/a.parquet")
    assert judged(grouped, server) == ["a1;a2;a3;", "l1;l2;"]
    assert grouped.overall()["n_rows"] == 2
    assert judged(grouped, server, day=day(-1)) == ["e1;e2;"]
    assert judged(grouped, server, day=day(1)) == ["b1;"]


def test_a_late_span_makes_only_its_trace_due_again(grouped, server):
    grouped.write_logs(spans(("a", 23, "a1"), ("b", 23, "b1")), f"dt={DAY}/a.parquet")
    assert judged(grouped, server) == ["a1;", "b1;"]
    assert grouped.run("--uncalibrated", code=4)["days"][0]["action"] == "unchanged"
    grouped.write_logs(spans(("a", 24.5, "BAD")), f"dt={day(1)}/a.parquet")
    assert judged(grouped, server) == ["a1;BAD;"]
    assert grouped.overall()["raw_rate"] == 0.5


def test_an_export_that_is_repeated_adds_nothing(grouped, server):
    rows = spans(("a", 1, "yes"), ("a", 2, "yes"))
    grouped.write_logs(rows, f"dt={DAY}/a.parquet")
    grouped.write_logs(rows, f"dt={day(1)}/again.parquet")
    assert judged(grouped, server) == ["yes;yes;"]


def test_the_highest_version_of_a_span_counts(grouped, server):
    rows = ("a", 1, "done"), ("a", 1, "open"), ("a", 2, "x"), ("b", 1, "other"), ("a", 3, "y")
    grouped.write_logs(spans(*rows, span=[1, 1, None, 1, None], v=[10, 9, 1, 1, 1]))
    grouped.set(logs__group__row_id="span", logs__version="v")
    assert judged(grouped, server) == ["done;x;y;", "other;"]


@pytest.mark.parametrize(
    "steps",
    [
        [10, 9, None],
        ["10", "9", None],
        ["step 10", "step 9", None],
        ["2027-01-01T09:00Z", "2027-01-01T10:00+02:00", None],
    ],
)
def test_rows_are_ordered_by_value(grouped, server, steps):
    grouped.write_logs(spans(("a", 1, "2"), ("a", 2, "1"), ("a", 0, "3"), step=steps))
    grouped.set(logs__group__order_by="step")
    assert judged(grouped, server) == ["1;2;3;"]


def test_a_column_of_a_trace_is_its_first_value(grouped, server):
    rows = spans(
        ("a", 3, "c"), ("a", 2, "b"), ("a", 1, None), ("b", 1, "d"), plan=["x", "y", " ", None]
    )
    grouped.write_logs(rows)
    grouped.set(logs__segments=["plan"], criteria__good__input="{{ text }}/{{ plan }}")
    assert judged(grouped, server) == ["b/y", "d/"]
    assert grouped.metrics()["segment"].to_list() == ["all", "(none)", "y"]


def test_one_filter_is_of_rows_and_the_other_of_traces(grouped, server):
    rows = ("a", 1, "root"), ("a", 2, "noise"), ("a", 3, "reply"), ("b", 1, "root"), ("b", 2, "x")
    grouped.write_logs(spans(*rows, env=["prod", None, None, "dev", None]))
    grouped.set(logs__where="text != 'noise'", logs__group__where="env = 'prod'")
    assert judged(grouped, server) == ["root;reply;"]
    assert grouped.overall()["n_rows"] == 1


def test_rows_without_an_id_and_a_runaway_trace_are_unjudged(grouped, server):
    huge = [("zero", n / 1000, "x") for n in range(traces.MOST_SPANS + 1)]
    others = [(f"t{n}", 1, f"t{n}") for n in range(4)]
    grouped.write_logs(spans(*huge, *others, (None, 1, "p"), (None, 2, "q")))
    assert len(judged(grouped, server)) == 4
    outcomes = dict(grouped.verdicts()["outcome"].value_counts().rows())
    assert outcomes == {"judged": 4, "no_id": 2, "unreadable": 1}


def test_labels_are_of_the_text_that_was_judged(grouped, server):
    rows = [
        (f"t{n}", n % 24 + s / 2, f"{'BAD' * (n % 4 == s == 0)}{n}.{s}")
        for n in range(200)
        for s in range(3)
    ]
    grouped.write_logs(spans(*rows, plan=[None, "x", "y"] * 200), row_group_size=50)
    grouped.set(logs__segments=["tier"], logs__derive={"tier": "UPPER(plan)"})
    texts = judged(grouped, server)
    judgelib.sample_audit(grouped.config, DAY, sheet := grouped.folder / "sheet.csv", size=60)
    assert set(pl.read_csv(sheet)["trace"]) < set(texts)
    fill_in(sheet)
    judgelib.import_labels(grouped.config, sheet)
    assert grouped.run()["calls"] == 0
    assert grouped.metrics().select("segment", "n_audit").rows() == [("all", 60), ("X", None)]
    prompt = judgelib.plan(grouped.config, DAY).criteria[0].user_prompt
    assert prompt.split("\n")[1] in texts


def test_an_unknown_order_column_is_refused(grouped):
    grouped.write_logs(spans(("a", 1, "x")))
    grouped.set(logs__group__order_by="att")
    error = grouped.cli("plan", "--date", DAY, code=2).stderr
    assert "logs.group.order_by" in error
    assert "Did you mean 'at'?" in error


@pytest.mark.parametrize("seed", range(4))
def test_traces_are_the_same_however_rows_are_scattered(grouped, server, monkeypatch, seed):
    monkeypatch.setattr(exchange, "PARTITION_ROWS", 500)
    monkeypatch.setattr(fragments, "LEAST_ROWS", 40)
    monkeypatch.setattr("judgelib.logs.reading.BATCH_BYTES", 2000)
    monkeypatch.setattr(traces, "OPEN_BYTES", 2000)
    rng, reach = random.Random(seed), seed % 3
    rows = [(f"t{rng.randrange(80)}", rng.uniform(0, 24 * 6), f"s{n}") for n in range(300)]
    for n in range(5):
        grouped.write_logs(spans(*rows[n::5]), f"{n}.parquet", row_group_size=20)

    expected, last_day, began, open_ = [], {}, {}, {}
    for id_, hours, text in sorted(rows, key=lambda row: row[1]):
        today = int(hours // 24)
        if today - last_day.get(id_, -99) > reach:
            began[id_] = today
        if today != last_day.get(id_) and not 0 < today - began[id_] <= reach:
            expected.append([today, ""])
            open_[id_] = expected[-1]
        last_day[id_] = today
        open_[id_][1] += f"{text};"

    grouped.set(logs__group__days=reach)
    assert judged(grouped, server, day=day(2)) == sorted(text for d, text in expected if d == 2)
    judgelib.backfill(grouped.config, DAY, day(5), judgelib.Options(uncalibrated=True))
    assert sent(server) == sorted(t for _, t in expected)


def test_a_trace_reads_the_same_whatever_columns_other_files_have(grouped, server):
    chat = spans(("a", 1, "hi"), ("a", 2, "hello"), role=["user", "assistant"])
    grouped.write_logs(chat, "a.parquet")
    shown = "{{ rows | transcript }} {{ rows | tojson }} {{ rows[0].result }}"
    grouped.set(criteria__good__input=shown)
    assert len(judged(grouped, server)) == 1
    grouped.write_logs(spans(("b", 25, "x"), result=["y"]), "b.parquet")
    assert judged(grouped, server) == []


def test_a_turn_that_is_said_twice_at_one_time_is_shown_twice(grouped, server):
    rows = spans(("a", 1, "yes"), ("a", 1, "Pay?"), ("a", 1, "yes"))
    grouped.write_logs(rows, "a.parquet")
    grouped.write_logs(rows, "again.parquet")
    assert judged(grouped, server) == ["yes;Pay?;yes;"]


def test_rows_without_a_time_mark_the_day_that_they_lie_in(grouped):
    grouped.set(criteria__good__input="{{ text }}")
    grouped.calibrate()
    for offset in range(3):
        rows = grouped.rows(50, day=day(offset))
        is_lost = (pl.int_range(50) < 6) & (offset == 1)
        grouped.write_logs(rows.with_columns(at=pl.when(~is_lost).then("at")), f"{offset}.parquet")
    judgelib.backfill(grouped.config, DAY, day(2))
    assert [grouped.overall(day=day(n))["status"] for n in range(3)] == ["ok", "incomplete", "ok"]


def test_a_damaged_day_stops_the_next_and_not_the_one_before(grouped, server):
    for offset in 0, 2:
        grouped.write_logs(spans(("a", 24 * offset, "x")), f"dt={day(offset)}/a.parquet")
    (folder := grouped.folder / f"logs/dt={day(1)}").mkdir()
    (folder / "a.parquet").write_bytes(b"PAR1 cut")
    assert judged(grouped, server) == ["x;"]
    error = grouped.cli("run", "--date", day(2), "--uncalibrated", code=2).stderr
    assert f"dt={day(1)}" in error


def test_a_draw_has_each_trace_as_its_day_judged_it(grouped, server):
    grouped.write_logs(spans(*((f"a{n}", 23, f"a{n}") for n in range(20))), "a.parquet")
    texts = judged(grouped, server)
    late = [(f"a{n}", 23.5, "late") for n in range(20)]
    grouped.write_logs(spans(*late, *((f"b{n}", 30, f"b{n}") for n in range(20))), "b.parquet")
    texts += judged(grouped, server, day=day(1))
    sheet = grouped.folder / "sheet.csv"
    grouped.cli("labels sample", "--from", DAY, "--to", day(1), "--size", 40, "--out", sheet)
    assert sorted(pl.read_csv(sheet)["trace"]) == sorted(texts)


def test_the_newest_day_is_offered_for_labelling(grouped):
    grouped.write_logs(spans(("old", -72, "x")), "old.parquet")
    grouped.write_logs(spans(("a", 1, "x"), ("a", 2, "y")), "new.parquet")
    assert LogLookup(grouped.config, recent_rows=2).index["id"].to_list() == ["a"]


def test_each_entry_of_a_trace_filter_may_be_true_of_another_row(grouped, server):
    rows = ("a", 1, "root"), ("a", 2, "llm"), ("b", 1, "root"), ("c", 1, "llm")
    grouped.write_logs(spans(*rows))
    grouped.set(logs__group__where=["text = 'root'", "text = 'llm'"])
    assert judged(grouped, server) == ["root;llm;"]


def test_a_transcript_has_a_new_version_only_for_derived_columns_that_it_reads(grouped):
    def version(**derive):
        grouped.set(logs__derive=derive, criteria__good__input="{{ rows | transcript }}")
        return Judge.from_config(grouped.config, "good").version

    assert version(content="text") == version(content="text", tier="UPPER(text)")
    assert version(content="text") != version(content="UPPER(text)")


def test_a_column_with_a_dot_is_kept_beside_the_one_that_it_begins_as(grouped, server):
    grouped.write_logs(spans(("a", 1, "x"), **{"error": ["e"], "error.type": ["t"]}))
    grouped.set(criteria__good__input="{{ rows[0]['error.type'] }}")
    assert judged(grouped, server) == ["t"]


@pytest.mark.parametrize(("gone", "side"), [(-1, "before"), (1, "after")])
def test_a_day_is_held_once_a_day_beside_it_has_gone(grouped, server, gone, side):
    grouped.write_logs(spans(("early", -1, "e1")), "-1.parquet")
    grouped.write_logs(spans(("early", 1, "e2"), ("late", 23, "l1")), "0.parquet")
    grouped.write_logs(spans(("late", 25, "l2")), "1.parquet")
    assert judged(grouped, server) == ["l1;l2;"]
    (grouped.folder / f"logs/{gone}.parquet").unlink()
    record = grouped.run("--uncalibrated", code=4)
    assert (record["calls"], record["days"][0]["action"]) == (0, "held")
    assert f"0 of the 1 rows {side} {DAY}" in record["days"][0]["note"]


def test_a_day_on_which_no_trace_begins_has_no_rows(grouped, server):
    grouped.write_logs(spans(("a", -1, "x"), ("a", 1, "y"), ("b", 25, "z")))
    assert judged(grouped, server) == []
    assert grouped.overall()["n_rows"] == 0


@pytest.fixture
def labelled(grouped, server):
    """A quarter of the traces fail, half of them in a tool's row. The labels know them all."""
    rows = [
        (f"t{n}", step, f"{'BAD' * (n % 8 == step)}{n}.{step}")
        for n in range(200)
        for step in (0, 1)
    ]
    grouped.write_logs(spans(*rows, kind=["llm", "tool"] * 200))
    judged(grouped, server)
    judgelib.sample_audit(grouped.config, DAY, sheet := grouped.folder / "sheet.csv", size=200)
    fill_in(sheet)
    judgelib.import_labels(grouped.config, sheet)
    return grouped


def test_a_filter_that_hides_rows_from_the_judge_hides_them_in_its_labels_too(labelled):
    labelled.set(logs__where="kind != 'tool'")
    labelled.cli("run", "--date", DAY, code=2)
    judgelib.calibrate(labelled.config)
    labelled.run()
    assert labelled.overall()["raw_rate"] == 0.875
    assert labelled.overall()["estimate"] == pytest.approx(0.75, abs=0.01)


def test_labels_of_traces_do_not_calibrate_single_rows(labelled):
    labelled.set(logs__group=None, criteria__good__input="{{ text }}")
    assert "are of whole traces" in labelled.cli("calibrate", code=2).stderr
