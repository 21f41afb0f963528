"""Criteria that a Python function judges."""

import json
import shutil
import sys
from textwrap import dedent

import httpx2
import polars as pl
import psutil
import pytest

import judgelib
from judgelib.alignment.judges import current_judge, load_judge
from judgelib.engine.functions import grader
from judgelib.store.bucket import Bucket
from tests.conftest import day
from tests.engine.test_ray import wait_for
from tests.web.site import KEY, REPORT, RUN, serving

MARKED = "def check(text):\n    return 'BAD' not in text\n"


@pytest.fixture
def project(project):
    """With one function, and no endpoint."""
    write(project, MARKED)
    project.set(endpoint=None, criteria__good={"function": "checks:check", "input": "{{ text }}"})
    return project


def write(project, source, name="checks.py"):
    (project.folder / name).parent.mkdir(exist_ok=True)
    (project.folder / name).write_text(dedent(source))


def judged(project, *texts, code=4):
    """The verdicts on some texts, in their order."""
    project.write_logs(project.rows(len(texts)).with_columns(text=pl.Series(texts)))
    project.run("--uncalibrated", code=code)
    return project.verdicts().sort("id")


def version(project):
    return current_judge(project.config, "good").version


def test_it_is_calibrated_and_corrected_like_a_model_and_for_nothing(project):
    project.set(budget={"max_calls": 0, "max_usd": 0})
    [report] = project.calibrate().criteria
    assert (report.tp, report.fn, report.tn, report.fp) == (46, 4, 44, 6)
    project.write_logs(500)
    record = json.loads(project.cli("nightly", "--date", day(0), "--json").stdout)
    assert (record["calls"], record["usd"]) == (0, 0)
    assert project.overall()["estimate"] == pytest.approx((0.8 - 0.12) / 0.8, abs=0.01)
    project.cli("explain", "--date", day(0))


def test_labels_are_drawn_for_it(drawn):
    assert drawn.overall()["status"] == "ok"


def test_it_is_not_asked_again_about_a_cached_text(project):
    write(project, "import uuid\ndef check(text):\n    return True, uuid.uuid4().hex")
    first = judged(project, "a")["reasoning"][0]
    again = judged(project, "a", "b")["reasoning"]
    assert again[0] == first != again[1]


@pytest.mark.parametrize("template", ["{{ text }}", "{{ text | default('') }}"])
def test_its_text_is_verbatim_beside_a_model_that_reads_the_same_template(
    project, server, template
):
    texts = ['{"a": "x\\ny \\"z\\""}', '[{"role": "user", "content": "hi"}]', " " + "QUJD" * 999]
    write(project, "def check(text):\n    return True, text")
    project.set(endpoint={"base_url": server.url, "model": "m"}, criteria__good__input=template)
    project.set(criteria__a_model={"rubric": "r", "input": template})
    assert judged(project, *texts)["reasoning"].to_list() == texts
    assert not any(texts[1] in request.trace for request in server.requests)


@pytest.mark.parametrize(
    ("keys", "value", "label"),
    [
        ({}, "False", "fail"),
        ({}, "('PASS', 'why')", "pass"),
        ({}, "__import__('numpy').bool_(1)", "pass"),
        ({"labels": ["no", "yes"], "passing": "no"}, "True", "yes"),
        ({"labels": ["rude", "kind"], "passing": "kind"}, "True", "kind"),
        ({"labels": [1, 2, 3], "passing": [3]}, "2", "2"),
        ({"labels": [1, 2, 3], "passing": [3]}, "True", None),
        ({}, "1", None),
        ({}, "None", None),
    ],
)
def test_what_it_returns_is_read_as_a_label_or_not_at_all(project, keys, value, label):
    project.settings["criteria"]["good"] |= keys
    project.set()
    write(project, f"def check(text):\n    return {value}")
    assert judged(project, "a")["label"].to_list() == [label]


def test_a_fault_leaves_only_that_row_unjudged_and_never_quotes_it(project, capfd):
    source = """\
        import os, re, sys
        def check(text):
            print(text), print(text, file=sys.stderr)
            if "raise" in text: raise ValueError(text)
            if "exit" in text: sys.exit(text)
            if "crash" in text: os._exit(7)
            if "hang" in text: re.match("(a+)+b", "a" * 99)
            return text if "echo" in text else True
    """
    write(project, source)
    project.set(criteria__good__timeout=1)
    marks = ["raise", "exit", "crash", "hang", "echo", "fine"]
    verdicts = judged(project, *(f"{mark} private" for mark in marks))
    assert verdicts["outcome"].to_list() == ["function_error"] * 5 + ["judged"]
    assert verdicts["reasoning"].to_list()[:5] == [
        "checks:check raised ValueError in checks, line 4.",
        "checks:check raised SystemExit in checks, line 5.",
        "checks:check ended its process with status 7.",
        "checks:check did not return within 1 s.",
        "checks:check returned a value that is none of the labels.",
    ]
    assert "private" not in "".join(capfd.readouterr())


def test_a_fault_of_the_machine_is_tried_again(project):
    write(project, "def check(text):\n    return text != 'b' or bool(__import__('late' + ''))")
    assert judged(project, "a", "b", "c")["label"].to_list() == ["pass", None, "pass"]
    write(project, "", "late.py")
    project.run("--uncalibrated", code=4)
    assert project.verdicts()["label"].null_count() == 0


def test_one_that_always_hangs_stops_only_its_own_criterion(project, monkeypatch):
    monkeypatch.setattr(grader, "ENDINGS_IN_A_ROW", 2)
    write(project, "import time\ndef check(text):\n    time.sleep(99)", "slow.py")
    project.set(criteria__slow={"function": "slow:check", "input": "{{ text }}", "timeout": 0.05})
    project.write_logs(500)
    record = project.run("--uncalibrated", code=3)
    assert [result["action"] for result in record["days"]] == ["published", "held"]
    assert "keeps hanging" in record["error"]


def test_its_version_follows_the_code_that_it_imports_and_not_its_place(project, tmp_path_factory):
    write(project, "def check(text):\n    from helpers import rule\n    return rule.LIMIT > 0")
    write(project, "from .limits import LIMIT", "helpers/rule.py")
    write(project, "LIMIT = 1\n", "helpers/limits.py")
    before = version(project)
    assert judged(project, "a")["label"][0] == "pass"
    write(project, "", "unrelated.py")
    moved = shutil.copytree(project.folder, tmp_path_factory.mktemp("moved") / "project")
    assert current_judge(judgelib.load_config(moved / "judgelib.yaml"), "good").version == before
    write(project, "LIMIT = 0\n", "helpers/limits.py")
    assert version(project) != before
    assert judged(project, "a")["label"][0] == "fail"


def test_its_module_may_be_on_the_path(project, tmp_path_factory, monkeypatch):
    before, elsewhere = version(project), tmp_path_factory.mktemp("path")
    shutil.move(project.folder / "checks.py", elsewhere)
    monkeypatch.syspath_prepend(elsewhere)
    assert version(project) == before
    assert judged(project, "BAD")["label"][0] == "fail"
    assert "checks" not in sys.modules


@pytest.mark.parametrize(
    ("source", "keys", "cause"),
    [
        (MARKED, {"function": "absent:check"}, "no module 'absent'"),
        (MARKED, {"function": "checks:absent"}, "no attribute 'absent'"),
        (MARKED, {"function": "checks.check"}, "module:name"),
        (MARKED, {"rubric": "r"}, "either `rubric` or `function`"),
        (MARKED, {"few_shot": {}}, "calls no model"),
        ("def check(:", {}, "line 1"),
        ("import absent", {}, "No module named 'absent'"),
        ("raise SystemExit('no')", {}, "SystemExit in checks, line 1: no"),
    ],
)
def test_one_that_cannot_be_loaded_is_refused_before_any_call(project, server, source, keys, cause):
    write(project, source)
    project.settings["criteria"]["good"] |= keys
    project.set(endpoint={"base_url": server.url, "model": "m"})
    project.set(criteria__a_model={"rubric": "r", "input": "{{ text }}"})
    project.write_logs(1)
    assert cause in project.cli("run", "--date", day(0), "--uncalibrated", code=2).output
    assert not server.calls


def test_a_stored_judge_renders_its_texts_and_runs_nothing(project):
    project.calibrate()
    judged(project, "a", code=0)
    write(project, "open(__file__ + '.ran', 'w')\ncheck = bool", "planted.py")
    path = project.store / f"judges/{version(project)}.json"
    path.write_text(path.read_text().replace("checks:check", "planted:check"))
    judge = load_judge(Bucket(str(project.store)), version(project))
    assert judge.function == "planted:check"
    assert judge.render_item({"text": '"a\\nb"'}) == '"a\\nb"'
    assert "has changed" in project.cli("explain", "--date", day(0), code=2).output
    judged(project, "a", "b", code=0)
    assert not list(project.folder.glob("*.ran"))


def test_drift_sees_a_change_in_a_file_that_it_reads(project):
    write(project, "BAD", "mark.txt")
    source = """\
        from pathlib import Path
        MARK = Path(__file__).with_name("mark.txt").read_text()
        check = lambda text: MARK not in text
    """
    write(project, source)
    project.calibrate()
    assert not judgelib.check_drift(project.config).has_moved
    write(project, "other", "mark.txt")
    assert judgelib.check_drift(project.config).has_moved


def test_with_batch_it_runs_as_usual_and_plan_counts_no_calls(project):
    project.write_logs(10)
    plan = judgelib.plan(project.config, day(0))
    assert (plan.calls, plan.usd, plan.criteria[0].function_calls) == (0, 0, 10)
    assert project.run("--uncalibrated", "--batch", code=4)["days"][0]["raw_rate"] == 0.8


def test_ray_workers_need_no_copy_of_its_files(project):
    # The import that the driver checks takes them off the disk, before any worker starts.
    source = """\
        import pathlib, helper
        for file in __file__, helper.__file__:
            pathlib.Path(file).unlink(missing_ok=True)
        check = helper.check
    """
    write(project, source)
    write(project, MARKED, "helper.py")
    project.write_logs(100)
    command = "--date", day(0), "--uncalibrated", "--json", "--engine", "ray"
    record = json.loads(project.spawn("run", *command).communicate()[0])
    assert (record["engine"], record["days"][0]["raw_rate"]) == ("ray", 0.8)


def test_the_web_shows_and_runs_it_but_cannot_set_it(project):
    write(project, "open(__file__ + '.ran', 'w')\ncheck = bool", "planted.py")
    judgelib.import_labels(project.config, project.write_labels(split="dev"))
    with (
        serving(project.config) as url,
        httpx2.Client(base_url=url, headers={"X-API-Key": KEY}, trust_env=False) as api,
    ):
        for body in {"rubrics": {"good": "planted:check"}}, {"function": "planted:check"}:
            assert api.post(RUN, json=body).status_code == 400
        assert api.post(RUN, json={"rubrics": {}}).json()["judged"] == 100
        page = api.get(REPORT, params={"format": "html"}).text
    assert "</code> checks:check<br>" in page
    assert "$0.00" in page
    assert "<textarea" not in page
    assert not list(project.folder.glob("*.ran"))


def test_several_columns_reach_it_as_json(project):
    project.set(criteria__good__input='{{ {"got": text, "wanted": [1]} }}')
    write(project, "def check(text):\n    return True, text")
    assert json.loads(judged(project, '"a"\n')["reasoning"][0]) == {"got": '"a"\n', "wanted": [1]}


def test_a_signal_ends_a_run_whose_function_hangs_and_the_function_too(project):
    source = """\
        import os, pathlib, time
        def check(text):
            pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
            time.sleep(99)
    """
    write(project, source)
    project.set(criteria__good__timeout=99)
    project.write_logs(1)
    process, file = project.spawn("run", "--date", day(0), "--uncalibrated"), project.folder / "pid"
    pid = int(wait_for(lambda: file.exists() and file.read_text()))
    process.terminate()
    process.communicate(timeout=120)
    assert process.returncode == 3
    assert not psutil.pid_exists(pid)
