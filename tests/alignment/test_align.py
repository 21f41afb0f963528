import json
from dataclasses import replace

import polars as pl
import pytest
import yaml
from click.testing import CliRunner

from judgelib.alignment.align import align, alignment_report
from judgelib.alignment.judges import current_judge
from judgelib.alignment.scores import next_step
from judgelib.cli import main
from judgelib.errors import InputError
from judgelib.labelling.importing import import_labels
from judgelib.testing import completion, verdict
from tests.labels.bench import NAME, RUBRIC, STRICTER, Bench, lenient_judge


@pytest.fixture
def bench(tmp_path, server):
    server.judge = lenient_judge
    bench = Bench(tmp_path / "bench", server.url)
    bench.label(range(60), "dev")
    bench.label(range(60, 70), "train")
    bench.label(range(70, 100), "test")
    return bench


def test_only_dev_is_judged_and_humans_are_in_rows(bench, server):
    result = align(bench.config).per_schema[NAME]
    assert server.calls == result.n == 60
    assert result.confusion == {"pass": {"pass": 38, "fail": 2}, "fail": {"pass": 10, "fail": 10}}
    assert (result.tpr, result.tnr, result.kappa) == (0.95, 0.5, 0.5)
    assert (result.rating, result.next_step) == ("below_minimum", "too_lenient")
    assert [d.kind for d in result.disagreements] == ["false_pass"] * 10 + ["false_fail"] * 2
    last = result.disagreements[-1]
    assert (last.instance_id, last.human_label, last.judge_label) == ("t0026", "pass", "fail")
    assert (last.reasoning, last.text) == ("Reasoning about 26.", "Q: Question 26?\nA: Answer 26.")


def test_a_repeat_makes_no_call_and_writes_no_history(bench, server):
    first, files = align(bench.config), bench.store.files("alignments")
    assert align(bench.config) == first
    assert (server.calls, bench.store.files("alignments")) == (60, files)


def test_an_edited_rubric_is_a_version_that_the_config_can_take_over(bench, server):
    nightly = align(bench.config).prompt_version
    report = align(bench.config, rubrics={NAME: STRICTER.replace("\n", "\r\n")})
    assert current_judge(bench.config, NAME).version == nightly != report.prompt_version
    shift = report.comparison.per_schema[NAME]
    assert (len(shift.fixed), shift.broken, shift.p_value) == (10, [], pytest.approx(2 / 2**10))
    assert report.comparison.rubric_diffs[NAME] == f" {RUBRIC}\n+Fail an answer that hedges."
    assert report.per_schema[NAME].next_step == "ready"

    snippet = yaml.safe_load(report.per_schema[NAME].config_snippet)
    bench.configure(criterion=snippet["criteria"][NAME])
    assert (align(bench.config).prompt_version, server.calls) == (report.prompt_version, 120)


def test_history_is_in_order_of_time_and_the_last_run_is_shown(bench):
    def run(number):
        return align(bench.config, rubrics={NAME: f"Try {number}"}, max_per_schema=12)

    versions = [run(number).prompt_version for number in range(5)]
    assert versions != sorted(versions)
    assert alignment_report(bench.config).per_schema[NAME].next_step == "stalled"
    run(1)
    report = alignment_report(bench.config)
    assert [v.prompt_version for v in report.prompt_versions] == versions
    assert (report.prompt_version, report.per_schema[NAME].n) == (versions[1], 12)
    assert (
        alignment_report(bench.config, baseline=versions[4][:9]).comparison.baseline == versions[4]
    )


def command(bench, *arguments, code=0):
    result = CliRunner().invoke(main, ["align", str(bench.path), *map(str, arguments)])
    assert result.exit_code == code, result.output
    return result.output


def test_an_edit_is_compared_with_the_version_that_it_was_made_from(bench):
    first, second, third = (
        align(bench.config, rubrics={NAME: rubric}, max_per_schema=12).prompt_version
        for rubric in (RUBRIC, "Be kind.", STRICTER)
    )
    (file := bench.folder / "rubric.txt").write_text("Be kind.\nFail one that hedges.\n")
    shown = command(bench, "--from", second[:8], "--rubric", NAME, file, "--max-items", 12)
    report = alignment_report(bench.config)
    assert [v.made_from for v in report.prompt_versions] == [None, first, second, second]
    assert report.comparison.baseline == second != third
    assert report.prompt_versions[3].per_schema[NAME].rubric_diff.endswith("+Fail one that hedges.")
    item = report.comparison.per_schema[NAME].fixed_items[0]
    assert (item.human_label, item.baseline_label, item.judge_label) == ("fail", "pass", "fail")
    assert f"Judge: {item.reasoning}\n    Before, pass: {item.baseline_reasoning}" in shown
    assert f"replace:\n    rubric: {RUBRIC}\nwith:\n    rubric: |-\n      Be kind." in shown


def test_calibrate_is_advised_only_where_it_would_measure_the_judge_shown(bench):
    result = align(bench.config, rubrics={NAME: STRICTER}).per_schema[NAME]
    assert (result.next_step, "calibrate" in result.advice) == ("ready", False)
    report = alignment_report(bench.configure(criterion={"rubric": STRICTER}))
    assert (report.adoption, report.config.prompt_version) == (None, report.prompt_version)
    assert "judgelib calibrate" in report.per_schema[NAME].advice
    bench.config.endpoint.model = "another"
    report = alignment_report(bench.config)
    assert report.adoption.differences == {NAME: ["model"]}
    assert "calibrate" not in report.per_schema[NAME].advice


def test_the_report_names_the_judge_of_the_last_published_day(drawn):
    import_labels(drawn.config, drawn.write_labels(5, 0, 5, 0, split="dev"))
    result = align(drawn.config, rubrics={"good": "Be strict."}).per_schema["good"]
    assert result.last_published.judge_version == result.config_version != result.judge_version


def test_ties_cannot_make_a_judge_ready(bench):
    def dispute(numbers, label):
        rows = "".join(f"t{number:04},{label},annotator 2\n" for number in numbers)
        bench.load(f"id,label,annotator\n{rows}")
        return align(bench.config).per_schema[NAME]

    result = dispute(range(0, 60, 6), "pass")  # every false pass
    assert (result.tnr, result.next_step, result.rating) == (1, "ties", "below_minimum")
    assert (result.ties.tnr_range, result.ties.tpr_range) == ((0.5, 1), (0.95, 0.96))
    assert [vote.label for vote in result.ties.items[0].votes] == ["fail", "pass"]
    assert "TNR would then be 0.500 to 1.000" in command(bench)

    bench.configure(criterion={"rubric": STRICTER})
    result = dispute(range(6, 60, 6), "fail")  # the one that is left cannot bring it under 0.9
    assert (result.ties.n, result.next_step, result.rating) == (1, "ready", "target")
    bench.load("id,label,annotator,split\nt0100,pass,a,dev\nt0100,fail,b,dev\n")
    result = alignment_report(bench.config).per_schema[NAME]  # and this one has no verdict
    assert (result.ties.n_judged, result.next_step, result.rating) == (1, "ties", None)


def test_a_retry_of_a_version_asks_about_nothing_but_its_unjudged_items(bench, server):
    server.judge = lambda r: completion("Eh") if "Answer 1" in r.trace else lenient_judge(r)
    version = align(bench.config, rubrics={NAME: STRICTER}).prompt_version
    retry = "--from", version, "--retry-unjudged"
    assert " ".join(retry) in command(bench, "--show", version)
    assert "--show makes no calls" in command(bench, "--show", version, retry[2], code=2)
    server.judge = lenient_judge
    bench.label(range(100, 110), "dev")
    command(bench, *retry)
    result = alignment_report(bench.config).per_schema[NAME]
    assert (server.calls, result.n, result.unjudged) == (60 + 11, 60, {})

    bench.configure(endpoint={"base_url": server.url, "model": "another"})
    assert "cannot be retried" in command(bench, *retry, code=2)
    assert server.calls == 71


def test_a_judge_with_no_data_is_not_rated(bench, server):
    server.judge = lambda _: completion("No idea")
    other = {"rubric": "r", "input": "{{ answer }}", "few_shot": {}}
    bench.configure(criteria={NAME: {"rubric": "r", "input": "{{ question }}"}, "tone": other})
    report = align(bench.config)
    for result in report.per_schema.values():
        assert (result.n, result.kappa, result.interpretation, result.rating) == (
            0,
            None,
            None,
            None,
        )
    assert report.per_schema[NAME].unjudged == {"unparsable": 60}
    assert report.prompt_versions[0].mean_kappa is None


def test_a_corrected_label_rescores_every_version_with_no_call(bench, server):
    align(bench.config)
    bench.load("id,label\nt0001,fail\nt0026,fail\n")
    assert (alignment_report(bench.config).prompt_versions[0].mean_tpr, server.calls) == (1, 60)


@pytest.mark.parametrize(
    ("tpr", "tnr", "step"),
    [(0.7, 0.95, "too_strict"), (0.95, 0.85, "too_lenient"), (1, None, "one_class")],
)
def test_the_next_step_follows_the_weaker_rate(bench, tpr, tnr, step):
    scores = [replace(align(bench.config).per_schema[NAME], tpr=tpr, tnr=tnr)]
    assert next_step(scores, bench.config.criteria[NAME]) == step


def test_a_scale_gets_a_weighted_kappa_and_near_misses_are_told_apart(bench, server):
    server.judge = lambda request: verdict("3" if "Answer 3" in request.trace else "2")
    bench.configure(criterion={"labels": [1, 2, 3], "passing": [3]})
    bench.load("id,label\nt0001,1\nt0002,2\nt0003,3\n")
    result = align(bench.config).per_schema[NAME]
    assert (result.kappa, result.weighted_kappa) == (0.5, pytest.approx(2 / 3))
    assert [d.kind for d in result.disagreements] == ["same_side"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rubrics": {"corect": "x"}}, "Did you mean 'correct'"),
        ({"rubrics": {NAME: " "}}, "is blank"),
        ({"max_per_schema": 0}, "1 or more"),
    ],
)
def test_a_bad_request_is_refused_before_any_call(bench, server, options, message):
    with pytest.raises(InputError, match=message):
        align(bench.config, **options)
    assert server.calls == 0


def replay(tmp_path, server, table, replies, criterion, **options):
    """Align on public labels, with a judge that gives the recorded replies."""
    bench, by_id = (
        Bench(tmp_path / "public", server.url),
        dict(zip(table["id"], replies, strict=True)),
    )
    server.judge = lambda request: completion(by_id[request.trace.split("\n")[1]] or "I cannot say")
    table.with_columns(split=pl.lit("dev")).write_parquet(tmp_path / "labels.parquet")
    config = bench.configure(criterion={"input": "{{ id }}", **criterion})
    import_labels(config, tmp_path / "labels.parquet", **options)
    return align(config).per_schema[NAME]


def test_nq301_gives_gpt4s_counted_confusion(tmp_path, server, shared_data):
    table = pl.read_parquet(shared_data / "nq301/nq301.parquet")
    replies = table["judge_gpt4"].cast(pl.String)
    result = replay(tmp_path, server, table, replies, {"labels": ["true", "false"]})
    assert result.confusion == {
        "true": {"true": 679, "false": 137},
        "false": {"true": 89, "false": 583},
    }
    assert result.unjudged == {"unparsable": 2}


def test_xstest_with_three_classes_leaves_out_its_ties(tmp_path, server, shared_data):
    table = pl.read_parquet(shared_data / "xstest/xstest.parquet")
    labels = table["human_label"].unique().sort().to_list()
    criterion = {"labels": labels, "passing": labels[:1]}
    result = replay(
        tmp_path,
        server,
        table,
        table["judge_gpt4"],
        criterion,
        annotator_columns=["human_1", "human_2"],
    )
    agreed = table.filter(pl.col("human_1") == pl.col("human_2"))
    counts = agreed.drop_nulls("judge_gpt4").group_by("human_1", "judge_gpt4").len()
    assert (result.n_dev, result.n) == (len(agreed), counts["len"].sum())
    assert all(result.confusion[human][judge] == n for human, judge, n in counts.rows())


def test_the_command_shows_a_traces_control_codes_and_markup_as_text(project, server):
    (project.folder / "a.csv").write_text("id,text,label,split\nx,[red]\x1b[2J,fail,dev\n")
    project.cli("labels import", project.folder / "a.csv")
    first = json.loads(project.cli("align", "--json").stdout)["prompt_version"]
    project.set(criteria__good__rubric="Be strict.")
    project.cli("align", "--compare", "v_none", code=2)
    assert server.calls == 1
    shown = project.cli("align", "--compare", first, color=True).stdout
    assert all(text in shown for text in ("[red]\ufffd[2J", "+Be strict.", "0 fixed and 0 broken"))
    assert "Pass a good answer." in project.cli("align", "--show", first).stdout
