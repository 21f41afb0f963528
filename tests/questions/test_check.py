import json
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import judgelib
from benchmarks.statistics import check as simulated
from judgelib.questions.check.summary import MOST_BYTES, as_markdown, code
from judgelib.stats.drift import drift_test
from judgelib.store.bucket import Bucket
from judgelib.store.drifts import DriftCheck, save_drift
from judgelib.store.leases import lease
from judgelib.testing import error, verdict
from tests.conftest import marked_verdict


def cases(count, bad=(), release="new"):
    """Generated rows. The simulated judge fails those whose numbers are in `bad`."""
    texts = [f"{'BAD' if n in bad else 'fine'} {release} answer {n}." for n in range(count)]
    return pl.DataFrame({"id": [f"case-{n}" for n in range(count)], "text": texts})


def save(project, rows, name="new.parquet"):
    path = project.folder / name
    {".parquet": rows.write_parquet, ".jsonl": rows.write_ndjson}.get(path.suffix, rows.write_csv)(
        path
    )
    return path


def checked(project, rows, baseline=None, **options):
    old = None if baseline is None else save(project, baseline, "old.parquet")
    [found] = judgelib.check(project.config, save(project, rows), baseline=old, **options)
    return found


def figures(found):
    return found.estimate, found.ci_low, found.ci_high


def test_the_interval_decides_and_only_a_pass_exits_0(calibrated, server):
    path = save(calibrated, cases(100, range(20)))
    rate = judgelib.estimate_rate(passed=80, judged=100, tp=46, fn=4, tn=44, fp=6)
    [found] = json.loads(calibrated.cli("check", path, "--min", "60%", "--json").stdout)
    assert (found["result"], found["status"], found["min"]) == ("passed", "ok", 0.6)
    assert (found["estimate"], found["ci_low"], found["ci_high"]) == figures(rate)
    assert "good: undecided" in calibrated.cli("check", path, "--min", 0.8, code=4).stdout
    assert server.calls == 100
    assert checked(calibrated, cases(100, range(60)), min=0.7).result == "failed"


def test_it_says_what_would_decide(calibrated):
    assert checked(calibrated, cases(20, range(4)), min=0.7).needs == "rows"
    assert checked(calibrated, cases(20, range(4)), min=0.85).needs == "neither"


def test_verdicts_that_no_true_rate_explains_never_pass(calibrated):
    too_good = checked(calibrated, cases(300), min=0.5)
    assert (too_good.result, too_good.status, too_good.needs) == ("undecided", "mismatch", "labels")
    assert checked(calibrated, cases(150, range(150)), min=0.5).result == "failed"


def test_each_format_has_the_same_texts_and_none_is_bought_twice(calibrated, server):
    rows = cases(30, range(6)).drop("id").with_columns(note=pl.lit("a;b"))
    paths = [save(calibrated, rows, name) for name in ("a.parquet", "a.jsonl", "a.csv")]
    paths.append(calibrated.folder / "excel.csv")
    rows.rename({"text": "Text"}).write_csv(paths[-1], separator=";", include_bom=True)
    calibrated.set(logs__segments=["product"], logs__cluster="chat", logs__version="updated")
    found = [judgelib.check(calibrated.config, path, min=0.5) for path in paths]
    assert found[1:] == found[:-1]
    assert (found[0][0].n_judged, server.calls) == (30, 30)


def test_one_edited_row_of_a_long_sheet_is_the_one_that_is_judged(calibrated, server):
    texts = pl.Series("text", ["fine"] * 600)
    judgelib.check(calibrated.config, save(calibrated, texts.to_frame(), "a.csv"), min=0.5)
    path = save(calibrated, texts.scatter(400, "BAD").to_frame(), "a.csv")
    [found] = judgelib.check(calibrated.config, path, min=0.5)
    assert (found.candidate.raw, server.calls) == (599 / 600, 2)


def test_labelled_items_days_and_checks_lend_each_other_their_replies(calibrated, server):
    logs = calibrated.write_logs(10)
    calibrated.run()
    labelled = pl.read_csv(calibrated.write_labels()).head(10)
    rows = pl.concat([own.select("text") for own in (logs, labelled, cases(10))])
    assert checked(calibrated, rows, rows, max_drop=0.5).n_judged == 30
    assert server.calls == 20
    calibrated.write_logs(
        calibrated.rows(10, start=10).with_columns(cases(10)["text"]), "b.parquet"
    )
    calibrated.run()
    save(calibrated, cases(10).with_columns(label=pl.lit("pass"), split=pl.lit("test")), "more.csv")
    judgelib.import_labels(calibrated.config, calibrated.folder / "more.csv")
    judgelib.calibrate(calibrated.config)
    assert server.calls == 20


def test_two_checks_at_once_pay_once(calibrated, server):
    path, config, server.latency = save(calibrated, cases(30, range(6))), calibrated.config, 0.05
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: judgelib.check(config, path, min=0.5), range(2))
    assert (first, server.calls) == (second, 30)


def test_a_stopped_check_resumes_and_leaves_no_old_summary(calibrated, server):
    path, summary = save(calibrated, cases(30, range(6))), calibrated.folder / "summary.md"
    summary.write_text("## Check passed")
    calibrated.set(budget__max_calls=20)
    calibrated.cli("check", path, "--min", 0.5, "--summary", summary, code=3)
    assert "passed" not in summary.read_text()
    calibrated.cli("check", path, "--min", 0.5, "--summary", summary)
    assert summary.read_text().startswith("## Check passed")
    assert server.calls == 30


def test_an_outage_is_no_pass_though_nearly_all_is_cached(calibrated, server):
    assert checked(calibrated, cases(50, range(10)), min=0.5).result == "passed"
    calibrated.set(endpoint__max_outage=0.01)
    server.judge = lambda _: error(503, "unavailable")
    calibrated.cli("check", save(calibrated, cases(51, range(10))), "--min", 0.5, code=3)


def test_a_judge_that_has_moved_decides_nothing(calibrated):
    version = checked(calibrated, cases(20, range(16)), min=0.9).judge_version
    moved = DriftCheck(
        "good", version, datetime.now(UTC), True, drift_test([1], [0], [0], [1]), 0, []
    )
    save_drift(Bucket(calibrated.config.store), moved)
    found = checked(calibrated, cases(20, range(16)), min=0.9)
    assert (found.result, found.status, found.ci_high < 0.9) == ("undecided", "judge_moved", True)


def test_it_stores_only_replies_and_is_never_the_source_of_drawn_labels(drawn):
    drawn.set(statistics__label_days=3660)
    before = drawn.stored_files()
    found = checked(drawn, pl.read_parquet(drawn.folder / "logs"), min=0.5)
    assert found.estimate == pytest.approx(0.8)
    assert (found.ci_low, found.ci_high) != (drawn.overall()["ci_low"], drawn.overall()["ci_high"])
    changed = {path for path, _ in drawn.stored_files().items() ^ before.items()}
    assert {path.parent.name for path in changed} == {"check"}


def test_forget_and_prune_reach_its_replies(calibrated, server):
    server.judge = lambda request: verdict("pass", f"It says {request.trace}")
    checked(calibrated, cases(5), min=0.5)
    judgelib.forget(calibrated.config, ["case-1"], dry_run=False)
    replies = pl.read_parquet(calibrated.store / "cache/*/check/*.parquet")
    assert (replies["reasoning"].count(), replies["reply"].bin.size().sum()) == (0, 0)
    assert (checked(calibrated, cases(5), min=0.5).n_judged, server.calls) == (5, 5)
    changed = cases(5, release="next").rename({"id": "case"})
    assert checked(calibrated, changed, min=0.5, id="case").outcomes["forgotten"] == 1
    calibrated.set(endpoint__revision="2")
    judgelib.prune(calibrated.config, dry_run=False, idle_days=0)
    assert not list(calibrated.store.glob("cache/*/check/*"))


def test_derived_columns_apply_and_no_filter_or_sample_does(project):
    project.set(logs__derive={"text": "upper(answer)", "tier": "plan"}, logs__where="env = 'prod'")
    project.set(sample={"rows": 5}, logs__segments=["tier"])
    project.calibrate()
    rows = pl.DataFrame(
        {"answer": [f"{w} {n}" for n, w in enumerate(["bad", *"abc"] * 5)], "env": "ci"}
    )
    found = checked(project, rows, min=0.5)
    assert (found.n_judged, found.candidate.raw) == (20, 0.75)


def test_rows_are_grouped_into_traces_and_paired_by_another_column(calibrated, server):
    calibrated.set(logs__group={"order_by": "step"}, logs__where="kind = 'answer'")
    judgelib.calibrate(calibrated.config)

    def spans(release, bad):
        rows = cases(20, bad, release).select("text", case="id", id=release + pl.col("id"))
        kinds = pl.DataFrame({"step": [2, 1, 0], "kind": ["answer", "answer", "debug"]})
        text = pl.when(step=1).then("text").otherwise(pl.lit("other"))
        return rows.join(kinds, how="cross").with_columns(text=text)

    old, new = spans("old", [0]), spans("new", [0, 7])
    found = checked(calibrated, new, old, max_drop=0.5, id="case")
    assert (found.n_rows, found.n_pairs) == (20, 20)
    assert [(row.id, row.excerpt) for row in found.broken] == [("case-7", "BAD new answer 7.")]
    with pytest.raises(judgelib.InputError, match="no row of 1 traces"):
        checked(
            calibrated, new.filter((pl.col("case") != "case-3") | (pl.col("step") == 0)), min=0.5
        )


def test_pairing_shows_a_drop_that_the_two_rates_do_not(calibrated):
    old, new = cases(200, range(40), "old"), cases(200, range(1, 56)).reverse()
    out = calibrated.folder / "broken.csv"
    found = checked(calibrated, new, old, max_drop=0.02, min=0.5, out=out)
    assert (found.result, found.n_broken, found.n_fixed) == ("failed", 16, 1)
    assert found.estimate == pytest.approx(-15 / 200 / 0.8)
    assert found.candidate.ci_high > found.baseline.estimate
    rows = pl.read_csv(out)
    assert rows["id"].to_list() == [row.id for row in found.broken]
    assert rows.select("baseline_trace", "trace").row(0) == (
        "fine old answer 55.",
        "BAD new answer 55.",
    )
    assert checked(calibrated, old, old, max_drop=0.02).result == "passed"


@pytest.mark.parametrize("outcome", ["missing", "empty"])
def test_a_candidate_does_not_pass_by_losing_its_hard_rows(calibrated, outcome):
    old = cases(100, range(20))
    blanked = old.with_columns(text=pl.when(pl.int_range(100) >= 10).then("text"))
    new = blanked.drop_nulls() if outcome == "missing" else blanked
    for bar in {"min": 0.5}, {"max_drop": 0.5}:
        found = checked(calibrated, new, old, **bar)
        assert (found.result, found.status) == ("undecided", "incomplete")
    assert (found.outcomes[outcome], found.ci_low < -0.1) == (10, True)
    assert len(found.only_in_baseline) == 100 - len(new)


def test_with_no_ids_a_blank_row_is_an_empty_output_wherever_it_lies(calibrated):
    path = calibrated.folder / "new.csv"
    for text, empty in {
        'text\na\n\n""\nb\n': 2,
        'text\n""\n\na\nb\n': 2,
        'text\na\nb\n""\n': 1,
        "text\na\nb\n\n\n\n": 3,
        "text\na\nb\n\n": 0,
        "text,note\n,\na,\n\n,\nb,x\n,\n\n": 3,
        "id,text\n1,a\n,\n2,b\n3,\n,\n": 1,
    }.items():
        path.write_text(text)
        [found] = judgelib.check(calibrated.config, path, min=0.5)
        assert (found.n_judged, found.n_unjudged) == (2, empty), text


def test_whole_numbers_with_a_point_are_the_same_ids(calibrated):
    rows = cases(3).with_columns(id=pl.int_range(3))
    path = save(calibrated, rows.cast({"id": pl.Float64}), "old.csv")
    [found] = judgelib.check(calibrated.config, save(calibrated, rows), baseline=path, min=0.5)
    assert found.n_pairs == 3


def test_a_drop_cannot_hide_in_rows_that_the_baseline_lacks(calibrated):
    new = cases(100, range(30))
    found = checked(calibrated, new, new.tail(70), max_drop=0.1)
    assert (found.result, found.status) == ("undecided", "unpaired")
    assert checked(calibrated, new, new.tail(95), max_drop=0.1).result == "passed"


def test_a_forgotten_id_that_one_file_lacks_is_counted_and_not_shown(calibrated):
    judgelib.forget(calibrated.config, ["case-0", "case-5"], dry_run=False)
    found = checked(calibrated, cases(6).tail(4), cases(5), max_drop=0.5)
    assert (found.only_in_baseline, found.only_in_candidate) == (["case-1"], [])
    assert "baseline has 2: `case-1`, ...\n- Only the candidate has 1." in as_markdown([found])


def test_replies_with_no_verdict_are_bought_again_only_on_request_and_once(calibrated, server):
    rows, server.judge = cases(5), lambda _: verdict("unsure")
    assert "--retry-unjudged" in checked(calibrated, rows, min=0.5).reason
    server.judge, calls = marked_verdict, server.calls
    assert checked(calibrated, rows, min=0.5).n_judged == 0
    assert checked(calibrated, rows, rows, min=0.5, retry_unjudged=True).n_judged == 5
    assert (checked(calibrated, rows, min=0.5).n_judged, server.calls) == (5, calls + 5)


@pytest.mark.parametrize("fault", ["file", "config"])
def test_an_old_pass_does_not_outlive_bad_input(calibrated, fault):
    summary = calibrated.folder / "summary.md"
    summary.write_text("## Check passed\n")
    if fault == "config":
        calibrated.path.write_text("x: [")
        calibrated.cli("check", "none.csv", "--min", 0.5, "--summary", summary, code=2)
    else:
        with pytest.raises(judgelib.InputError, match="no rows"):
            checked(calibrated, cases(5).clear(), min=0.5, summary=summary)
    assert summary.read_text().startswith("## Check not finished")


@pytest.mark.parametrize("name", ["a.md", "a.csv", "a.jsonl", "a.parquet"])
def test_it_replaces_its_own_files_and_others_only_on_request(calibrated, name):
    path = save(calibrated, cases(1), name)
    options = {"summary" if name == "a.md" else "out": path, "max_drop": 0.5}
    theirs, files = path.read_bytes(), (cases(2, [0]), cases(2))
    with pytest.raises(judgelib.InputError, match="add --overwrite"):
        checked(calibrated, *files, **options)
    assert path.read_bytes() == theirs
    for overwrite in True, False:
        assert checked(calibrated, *files, overwrite=overwrite, **options).n_broken == 1


def test_a_step_summary_is_added_to(calibrated, monkeypatch):
    summary = calibrated.folder / "step"
    summary.write_text("## Check failed\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    path = save(calibrated, cases(20, range(2)))
    calibrated.cli("check", path, "--min", 0.2, "--summary", summary)
    assert re.findall("(?m)^## Check (.*)", summary.read_text()) == ["failed", "passed"]


def test_prune_takes_old_replies_of_checks_unless_one_is_running(calibrated):
    version = checked(calibrated, cases(2), min=0.5).judge_version
    [file] = calibrated.store.glob("cache/*/check/*")
    assert not judgelib.prune(calibrated.config, idle_days=0).removed
    os.utime(file, (time.time() - 91 * 86_400,) * 2)
    with lease(Bucket(calibrated.config.store), [f"{version}/check"]):
        assert not judgelib.prune(calibrated.config).removed
    judgelib.prune(calibrated.config, dry_run=False)
    assert not file.exists()


@pytest.mark.parametrize("repeated", ["id", "text"])
def test_repeats_add_no_certainty(calibrated, repeated):
    def repeat(rows):
        other = "text" if repeated == "id" else "id"
        return pl.concat(rows.with_columns(pl.col(other) + str(n)) for n in range(4))

    old, new = cases(20, range(4), "old"), cases(20, range(5))
    once = checked(calibrated, new, old, max_drop=0.1)
    often = checked(calibrated, repeat(new), repeat(old), max_drop=0.1)
    assert often.n_pairs == 80
    assert often.ci_low == pytest.approx(once.ci_low, abs=0.02)
    assert often.candidate.ci_low == pytest.approx(once.candidate.ci_low, abs=0.02)


def test_a_canned_answer_that_fools_the_judge_is_no_pass(calibrated):
    old = cases(100, range(80, 100))
    canned = pl.when(pl.int_range(100) < 30).then(pl.lit("I cannot help."))
    new = old.with_columns(text=canned.otherwise("text"))
    assert checked(calibrated, new, old, max_drop=0.1).result == "undecided"
    label = pl.DataFrame({"id": "x", "text": "I cannot help.", "label": "fail", "split": "dev"})
    judgelib.import_labels(calibrated.config, save(calibrated, label, "canned.csv"))
    found = checked(calibrated, new, old, max_drop=0.1)
    assert (found.result, found.estimate) == ("failed", pytest.approx(-0.33, abs=0.01))
    assert checked(calibrated, new, new, max_drop=0.1).result == "passed"


def test_files_without_ids_pair_by_position_and_say_so(calibrated):
    old = save(calibrated, cases(10, release="old").drop("id"), "old.jsonl")
    new = save(calibrated, cases(10, [3]).drop("id"))
    shown = calibrated.cli("check", new, "--baseline", old, "--max-drop", "2%", code=4).stdout
    assert "paired by position" in shown
    assert "Broke: row 4, pass -> fail" in shown


def test_bad_input_is_named_before_any_call(calibrated, server):
    rows = cases(5)
    other = rows.with_columns(id="x" + pl.col("id"))
    for message, new, old, options in [
        ("Give a bar", rows, None, {}),
        ("Write 0.85 or 85%", rows, None, {"min": 85}),
        ("Write 0.85 or 85%", rows, None, {"min": "nan"}),
        ("takes a number", rows, None, {"min": "high"}),
        ("write 0.02 or 2%", rows, rows, {"max_drop": 1}),
        ("--max-drop needs --baseline", rows, None, {"max_drop": 0.1}),
        ("has no rows", rows.clear(), None, {"min": 0.5}),
        ("no column 'text'", rows, rows.drop("text"), {"min": 0.5}),
        ("--id: .* no column 'case'", rows, None, {"min": 0.5, "id": "case"}),
        ("has no ids", rows.drop("id"), rows, {"min": 0.5}),
        ("share no value", other, rows, {"min": 0.5}),
        ("no ids to pair", rows.drop("id"), rows.drop("id").head(4), {"min": 0.5}),
        ("cannot be paired", rows.with_columns(pl.col("id").shift()), rows, {"min": 0.5}),
        ("same number", pl.concat([rows, rows.tail(2)]), None, {"min": 0.5}),
        ("new.parquet has 2 rows", pl.concat([rows, rows]), rows, {"max_drop": 0.1}),
        ("old.parquet has 2 rows", rows, pl.concat([rows, rows.tail(2)]), {"max_drop": 0.1}),
        ("written over", rows, rows, {"min": 0.5, "out": calibrated.folder / "old.parquet"}),
        ("name it .md", rows, None, {"min": 0.5, "summary": calibrated.path}),
        ("Cannot write", rows, None, {"min": 0.5, "summary": calibrated.folder / "no/s.md"}),
    ]:
        with pytest.raises(judgelib.InputError, match=message):
            checked(calibrated, new, old, **options)
    calibrated.set(endpoint__revision="2")
    with pytest.raises(judgelib.InputError, match="no calibration"):
        checked(calibrated, rows, min=0.5)
    shutil.rmtree(calibrated.store)
    with pytest.raises(judgelib.InputError, match="no store"):
        checked(calibrated, rows, min=0.5)
    assert server.calls == 0


def test_the_summary_is_bounded_redacted_and_has_no_live_markup(project, server):
    project.set(redact=["email"])
    project.calibrate()
    odd = "` | @octocat ![x](http://a.test/x) <img src=x>\n# ann@example.com ``"
    server.judge = lambda request: verdict("fail" if "BAD" in request.trace else "pass", odd * 9)
    old, new = (
        rows.with_columns(pl.all() + odd)
        for rows in (cases(30, release="old"), cases(30, range(25)))
    )
    found = checked(project, new, old, max_drop=0.1, summary=project.folder / "s.md")
    text = (project.folder / "s.md").read_text()
    assert "the first 20 of 25" in text
    assert "ann@" not in text + repr(found)
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert not re.search("octocat|a.test|<img", re.sub("<code>.*?</code>", "", html))
    assert len(as_markdown([found] * 100).encode()) <= MOST_BYTES + 1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("`\\|<>@[]()*\n\r\u2028 a", max_size=100))
def test_any_text_is_one_code_span(text):
    [line] = MarkdownIt("commonmark").parseInline(code(text))
    assert [token.type for token in line.children] == ["code_inline"]


def graded(name, **counts):
    """Generated rows, of which each begins with its label."""
    labels = [label for label, count in counts.items() for _ in range(count)]
    texts = [f"{label} {name} {n}" for n, label in enumerate(labels)]
    return pl.DataFrame({"text": texts, "label": labels, "split": "test"})


def calibrate_classes(project, server, labels, **settings):
    server.judge = lambda request: verdict(request.trace.split()[1])
    project.settings["criteria"]["good"] |= {"labels": labels, **settings}
    project.set()
    items = graded("item", **dict.fromkeys(labels, 20)).with_row_index("id")
    judgelib.import_labels(project.config, save(project, items, "labels.csv"))
    judgelib.calibrate(project.config)


def test_the_bar_of_a_scale_is_on_its_mean(project, server):
    calibrate_classes(project, server, ["poor", "fair", "good"], best="good", passing=[])
    old, new = graded("old", poor=5, fair=15, good=30), graded("new", poor=20, fair=20, good=10)
    found = checked(project, new, old, max_drop=0.2)
    assert (found.result, found.measure, found.n_broken) == ("failed", "mean", 35)
    assert found.estimate == pytest.approx(-0.7, abs=0.1)
    assert "from `poor` = 1, the worst, to `good` = 3, the best" in found.notes[0]
    assert checked(project, old, min=2).result == "passed"
    assert checked(project, old, min=2.3).needs in ("rows", "labels", "both")
    with pytest.raises(judgelib.InputError, match="above 1 and under 3"):
        checked(project, old, min=0.85)
    project.set(criteria__good__best=None)
    with pytest.raises(judgelib.InputError, match="no figure to put a bar on"):
        checked(project, old, min=2)


def test_failures_cannot_hide_among_rows_that_are_not_applicable(project, server):
    calibrate_classes(project, server, ["yes", "no", "na"], passing=["yes"], not_applicable=["na"])
    old = graded("old", yes=40, no=10, na=10)
    same = checked(project, old, old, max_drop=0.2)
    assert (same.result, same.candidate.raw) == ("passed", 0.8)
    found = checked(project, graded("old", yes=40, no=2, na=18), old, max_drop=0.2)
    assert (found.result, found.status) == ("undecided", "fewer_applicable")
    few = checked(project, graded("old", yes=40, no=8, na=12), old, max_drop=0.2)
    assert (few.status, few.estimate > 0, few.ci_low < same.ci_low) == ("ok", True, True)
    usual, most = (checked(project, graded("old", yes=40, no=2, na=n), min=0.5) for n in (18, 58))
    assert (usual.result, most.result, most.status) == ("passed", "undecided", "fewer_applicable")
    assert (usual.not_applicable.raw, most.not_applicable.raw) == pytest.approx((0.3, 0.58))


def test_a_scale_goes_by_its_values_and_not_by_the_order_of_its_labels(project, server):
    calibrate_classes(project, server, ["3", "na", "2", "1"], passing=[], not_applicable=["na"])
    old, new = (graded("row", **{"3": 30 - n, "1": n, "na": 5}) for n in (2, 20))
    found = checked(project, new, old, max_drop=0.2)
    assert (found.result, found.n_broken, found.n_fixed) == ("failed", 18, 0)
    assert found.change.raw == pytest.approx(-1.2)


@pytest.mark.parametrize("passes", [simulated.passes_min, simulated.passes_drop])
def test_a_candidate_just_under_the_bar_seldom_passes(passes):
    rng = np.random.default_rng(0)
    every = [simulated.labels_of(rng, kind) for kind in simulated.KINDS * 10]
    assert np.mean([passes(rng, own, 500, 0.8, -0.001) for own in every * 3]) <= 0.05
    assert np.mean([passes(rng, own, 500, 0.8, 0.1) for own in every]) >= 0.8
