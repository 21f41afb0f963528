import json
import re
import shlex

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import judgelib
from judgelib.questions.sides import fitting_values
from judgelib.testing import Simulator, verdict
from tests.conftest import DAY, Project, day, fill_in, marked_verdict

SIDES = {"column": "model", "a": "old", "b": "new"}
OPTIONS = "--from", DAY, "--column", "model", "--a", "old", "--b", "new"


def write_models(project, rows, bad, on=DAY):
    """Each model answers questions from 0, and the first `bad` of them badly."""
    frames = [
        project.rows(count, bad=bad[name], day=on, start=1000 * n).with_columns(
            model=pl.lit(name), question=pl.int_range(count)
        )
        for n, (name, count) in enumerate(rows.items())
    ]
    project.write_logs(pl.concat(frames), f"{on}.parquet")


def label(project, sheet):
    fill_in(sheet)
    judgelib.import_labels(project.config, sheet)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A day of three models, with 100 labels drawn for two. Its judge is no longer there."""
    with Simulator(marked_verdict) as server:
        project = Project(tmp_path_factory.mktemp("compare"), server.url)
        rows = {"old": 150, "new": 170, "other": 300}
        write_models(project, rows, {"old": 75, "new": 17, "other": 140})
        project.run("--uncalibrated", code=4)
    project.unlabelled = project.cli("compare", *OPTIONS, code=4).output
    sheet = project.folder / "sheet.csv"
    project.cli("labels sample", "--date", *OPTIONS[1:], "--out", sheet)
    label(project, sheet)
    return project


def test_a_clear_difference_has_a_winner(models):
    [found] = json.loads(models.cli("compare", *OPTIONS, "--json").stdout)
    assert (found["verdict"], found["status"], found["raw_difference"]) == ("b_better", "ok", 0.4)
    assert 0.2 < found["ci_low"] < 0.4 < found["ci_high"] < 0.6
    assert found["estimate"] == pytest.approx(found["b"]["estimate"] - found["a"]["estimate"])


def test_swapping_the_sides_mirrors_the_answer(models):
    [found] = judgelib.compare(models.config, DAY, **SIDES)
    [swapped] = judgelib.compare(models.config, DAY, column="model", a="NEW", b="old")
    assert (swapped.verdict, swapped.a, swapped.ci_low) == ("a_better", found.b, -found.ci_high)


def test_without_labels_it_says_how_to_draw_them(models):
    assert "undecided (uncalibrated)" in models.unlabelled
    assert "--column model --a old --b new --size 200`" in models.unlabelled


def test_a_draw_for_a_comparison_is_mostly_of_its_sides(models):
    logs, sheet = pl.read_parquet(models.folder / "logs"), pl.read_csv(models.folder / "sheet.csv")
    drawn = dict(logs.join(sheet, "id")["model"].value_counts().rows())
    assert drawn == pytest.approx({"old": 45, "new": 45, "other": 10}, abs=6)


def test_only_keys_that_both_sides_have_are_paired(models):
    output = models.cli("compare", *OPTIONS, "--pair-by", "question").output
    assert "good: B (new) is better" in output
    assert "+0.387" in output
    assert "150 pairs. Left out, with no partner: 0 rows of A and 20 of B." in output


def test_too_few_rows_are_named_as_the_obstacle(models):
    [found] = judgelib.compare(models.config, DAY, column="model", a="old", b="other")
    assert (found.verdict, found.obstacle, found.more_labels) == ("undecided", "rows", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"b": "newer"}, "--b: no row of .* has model = 'newer'.*'new', 'old', 'other'"),
        ({"b": "OLD"}, "both 'old'"),
        ({"where": "question >= 150"}, "--a: no row .* where question >= 150 .*'new', 'other'"),
        ({"where": "question < 0"}, "There is no row"),
        ({"column": "modle"}, "no column 'modle'. Did you mean 'model'"),
        ({"pair_by": "questoin"}, "--pair-by: .* Did you mean 'question'"),
        ({"pair_by": "id"}, "no value of id has a sampled row of both"),
        ({"pair_by": "model"}, "both 'model'"),
    ],
)
def test_a_question_with_no_answer_names_the_cause(models, options, message):
    with pytest.raises(judgelib.InputError, match=message):
        judgelib.compare(models.config, DAY, **SIDES | options)


def test_half_of_a_comparison_draws_nothing(models):
    assert "--a and --b" in models.cli("labels sample", "--column", "model", code=2).output


def test_the_advised_command_decides_it(calibrated, monkeypatch):
    write_models(calibrated, {"old": 300, "new": 1}, {"old": 135, "new": 0})
    write_models(calibrated, {"old": 1, "new": 300}, {"old": 0, "new": 75}, day(1))
    judgelib.backfill(calibrated.config, DAY, day(1))
    question = SIDES | {"where": "product <> 'none'", "pair_by": "question"}
    [before] = judgelib.compare(calibrated.config, DAY, day(1), **question)
    assert (before.verdict, before.n_pairs) == ("undecided", 300)
    monkeypatch.chdir(calibrated.folder)
    calibrated.cli("labels sample", *shlex.split(before.notes[-1].split("`")[1])[4:])
    label(calibrated, *calibrated.folder.glob("compare-*.csv"))
    assert judgelib.compare(calibrated.config, DAY, day(1), **question)[0].verdict == "b_better"


def test_a_scale_with_no_passing_is_compared_by_its_mean(tmp_path):
    def score(text):
        return "1" if "BAD" in text else "3"

    with Simulator(lambda request: verdict(score(request.trace))) as server:
        project = Project(tmp_path, server.url)
        project.set(criteria__good__labels=["1", "2", "3"], criteria__good__ordered=True)
        write_models(project, {"old": 100, "new": 100}, {"old": 10, "new": 60})
        project.run("--uncalibrated", code=4)
    sheet = judgelib.sample_comparison(project.config, path=tmp_path / "sheet.csv", **SIDES).path
    rows = pl.read_csv(sheet)
    rows.with_columns(label=pl.Series(map(score, rows["trace"]))).write_csv(sheet)
    judgelib.import_labels(project.config, sheet)
    [found] = judgelib.compare(project.config, DAY, pair_by="question", **SIDES)
    assert (found.measure, found.verdict) == ("mean", "a_better")
    assert found.ci_low < -1 < found.ci_high
    assert found.shares["1"].ci_low < 0.5 < found.shares["1"].ci_high


def graded(project, rows):
    """Rows of a person's label, the judge's, a model and a question; judged, and 300 labelled."""
    frame = pl.DataFrame(rows, ["human", "judge", "model", "question"], orient="row")
    name = pl.when(pl.col("question") >= 0).then(pl.int_range(pl.len())).otherwise(-1)
    frame = frame.with_columns(text=pl.format("H={} J={} {}", "human", "judge", name))
    project.write_logs(project.rows(len(frame)).with_columns(frame))
    project.run("--uncalibrated", code=4)
    path = project.folder / "sheet.csv"
    sheet = pl.read_csv(
        judgelib.sample_comparison(project.config, path=path, size=300, **SIDES).path
    )
    sheet.with_columns(label=sheet["trace"].str.extract(r"H=(\S+)")).write_csv(path)
    judgelib.import_labels(project.config, path)


def as_told(request):
    return verdict(re.search(r"J=(\S+)", request.trace)[1])


@pytest.mark.parametrize("labels", [["pass", "fail"], ["pass", "fail", "n/a"]])
@pytest.mark.parametrize("paired", [0, 40])
def test_a_misjudged_common_text_counts_by_its_share_of_the_pairs(project, server, labels, paired):
    server.judge = as_told
    project.set(criteria__good__labels=labels, criteria__good__not_applicable=labels[2:])
    usual = ["pass"] * 70 + ["fail"] * 30
    rows = [(own, own, model, n) for model in ("old", "new") for n, own in enumerate(usual)]
    rows += [("fail", "pass", "new", -1 - n) for n in range(80)]
    rows += [("fail", "fail", "old", -1 - n) for n in range(paired)]
    graded(project, rows)
    [found] = judgelib.compare(project.config, DAY, pair_by="question", **SIDES)
    assert found.verdict == "undecided"
    assert [found.a.estimate, found.b.estimate] == pytest.approx(
        [70 / (100 + paired)] * 2, abs=0.04
    )


def test_a_scale_of_words_that_lists_its_best_first_is_read_so(project, server):
    server.judge = as_told
    project.set(criteria__good__labels=["great", "fair", "poor"], criteria__good__best="great")
    sides = {"old": ["great"] * 40 + ["fair"] * 10, "new": ["poor"] * 40 + ["fair"] * 10}
    graded(project, [(own, own, model, 0) for model, grades in sides.items() for own in grades])
    output = project.cli("compare", *OPTIONS).output
    assert "A (old) is better" in output
    assert "from poor = 1 to great = 3, and the higher one wins" in output


def test_a_new_criterion_leaves_the_others_their_answer(models):
    config = models.config
    config = config.model_copy(
        update={"criteria": config.criteria | {"new": config.criteria["good"]}}
    )
    old, new = judgelib.compare(config, DAY, **SIDES)
    assert (old.verdict, new.status, new.needs_attention) == ("b_better", "no_data", True)


@pytest.mark.parametrize(
    ("logs", "sample", "advice"),
    [
        ({}, "all", "Compare a longer period."),
        ({"logs__cluster": "question"}, {"rows": 60}, "Raise"),
    ],
)
def test_only_a_way_to_more_rows_that_would_work_is_advised(project, logs, sample, advice):
    project.set(sample=sample, **logs)
    write_models(project, {"old": 40, "new": 40}, {"old": 20, "new": 20})
    project.run("--uncalibrated", code=4)
    label(project, judgelib.sample_audit(project.config, DAY, project.folder / "s.csv").path)
    assert f"judged rows. {advice}" in judgelib.compare(project.config, DAY, **SIDES)[0].notes[-1]


def test_skipped_rows_are_named_where_they_are_the_obstacle(project):
    write_models(project, {"old": 100, "new": 100}, {"old": 50, "new": 50})
    project.run("--uncalibrated", code=4)
    fill_in(path := judgelib.sample_audit(project.config, DAY, project.folder / "s.csv").path)
    is_skipped = pl.col("id").str.contains("-10[0-2].$")  # some bad answers of the new model
    skipped = pl.when(~is_skipped).then("label")
    pl.read_csv(path).with_columns(skipped).write_csv(path)
    judgelib.import_labels(project.config, path)
    assert judgelib.compare(project.config, DAY, **SIDES)[0].obstacle == "unknown"


def test_a_redacted_value_can_be_typed_as_it_was_logged(project):
    project.set(redact=["email"])
    rows = {"ann@example.com": 5, "bob@example.com": 7}
    write_models(project, rows, dict.fromkeys(rows, 2))
    project.run("--uncalibrated", code=4)
    [found] = judgelib.compare(
        project.config, DAY, column="model", **dict(zip("ab", rows, strict=True))
    )
    assert (found.a.n_rows, found.b.n_rows, "example" in repr(found)) == (5, 7, False)


@pytest.mark.parametrize(
    ("typed", "values", "fitting"),
    [
        ("1.0", ["1", "10"], ["1"]),
        (1, ["1.0", "10"], ["1.0"]),
        ("0.50", ["0.5"], ["0.5"]),
        ("1.1", ["1.10"], []),
        ("True", ["true", "false"], ["true"]),
        ("a", ["a", "A"], ["a"]),
        ("ab", ["Ab", "AB"], ["Ab", "AB"]),
        ("2026-01-01", ["2026-01-01 00:00:00.000"], ["2026-01-01 00:00:00.000"]),
        ("2026-01-01T09:30", ["2026-01-01 09:30:00.500", "2026-01-01"], []),
        (None, ["(none)", "none"], ["(none)"]),
    ],
)
def test_values_are_matched_as_they_are_typed(typed, values, fitting):
    assert fitting_values(typed, values) == fitting


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.text("aA10. -").map(str.strip).filter(bool), min_size=1, max_size=4))
def test_a_value_that_is_typed_exactly_is_the_only_one_that_fits(values):
    assert fitting_values(values[0], values) == values[:1]
