import json
import random
from datetime import timedelta

import pytest

import judgelib
from judgelib.report.page import render_report
from judgelib.testing import error, verdict
from tests.conftest import DAY, marked_verdict
from tests.report.reader import Reader


def lenient(_request):
    return verdict("pass")


@pytest.fixture
def known(calibrated, server):
    """A calibrated project whose 40 dev items have stored verdicts."""
    judgelib.import_labels(calibrated.config, calibrated.write_labels(18, 2, 18, 2, split="dev"))
    calibrated.cli("drift")
    calibrated.write_logs(100)
    server.requests.clear()
    server.counts.clear()
    return calibrated


def drift(project, *options, code=0):
    return json.loads(project.cli("drift", "--json", *options, code=code).stdout)["criteria"][0]


def test_each_known_item_is_judged_twice_past_the_cache_and_no_test_item_is(known, server):
    assert drift(known)["test"]["items"] == 40
    assert server.calls == 80
    assert all("dev item" in request.trace for request in server.requests)


def test_the_items_are_bounded(known, server):
    assert drift(known, "--max-items", 7)["test"]["items"] == 7
    assert server.calls == 14


def test_a_judge_that_has_moved_exits_4_alerts_and_shows_in_the_report(known, server):
    server.judge = lenient
    assert drift(known, code=4)["test"]["to_pass"] == 20
    server.judge = marked_verdict
    known.set(alerts={})
    assert [alert["kind"] for alert in known.run(code=4)["alerts"]] == ["drift"]
    assert "The judge had moved" in render_report(known.config)
    assert Reader(known).alerts() == [["drift"], []]
    drift(known)
    assert Reader(known).alerts() == [[], ["drift"]]
    assert known.run()["alerts"] == []


def test_a_judge_that_answers_at_random_has_not_moved(calibrated, server):
    judgelib.import_labels(calibrated.config, calibrated.write_labels(split="dev"))
    server.judge = lambda r: verdict(
        random.Random(f"{r.trace}{server.calls // 100.5}").choice(["pass", "fail"])
    )
    test = drift(calibrated)["test"]
    assert test["flips"] > 10
    assert test["p_value"] > 0.01


def test_replies_that_name_another_model_are_drift(known, server):
    server.judge = lambda r: verdict("fail" if "BAD" in r.trace else "pass", model="successor")
    check = drift(known, code=4)
    assert (check["test"]["flips"], check["new_models"]) == (0, ["successor"])


def test_a_call_budget_shrinks_the_check(known, server):
    known.set(budget={"max_calls": 50})
    assert drift(known)["test"]["items"] == 12
    assert server.calls <= 50


def test_a_dollar_budget_covers_both_passes(known, server):
    # Only completions are priced, at a cent for each reply.
    known.set(endpoint__price={"input": 0, "output": 500}, budget={"max_usd": 0.6})
    assert 10 <= drift(known)["test"]["items"] < 30
    assert server.calls <= 60


@pytest.fixture
def dear(known, server):
    """With a second criterion, whose calls cost ten cents where the first's cost one."""
    endpoint = {"model": "dear", "price": {"input": 0, "output": 5000}}
    tone = {"rubric": "Pass a kind answer.", "input": "{{ text }}", "endpoint": endpoint}
    known.set(endpoint__price={"input": 0, "output": 500}, criteria__tone=tone)
    known.cli("labels import", known.write_labels(), "--criterion", "tone")
    known.cli("calibrate")
    server.requests.clear()
    return known


def test_dollars_are_divided_by_price_so_that_each_criterion_is_checked(dear):
    dear.set(budget={"max_usd": 8})
    checks = json.loads(dear.cli("drift", "--json").stdout)["criteria"]
    assert [check["test"]["items"] >= 19 for check in checks] == [True, True]


@pytest.mark.parametrize("command", [["drift"], ["nightly", "--date", DAY]])
def test_a_check_that_cannot_be_afforded_is_not_begun_and_the_others_stand(dear, server, command):
    dear.set(budget={"max_usd": 2})
    output = dear.cli(*command, code=3).output
    assert "Drift check of good" in output
    assert "'tone' is not checked for drift" in output
    assert not any(r.json["model"] == "dear" and " item " in r.trace for r in server.requests)


def test_without_train_or_dev_labels_it_checks_test_items_and_names_none(calibrated, server):
    assert drift(calibrated)["test"]["items"] == 100
    assert server.calls == 200
    server.judge = lenient
    assert "test" not in calibrated.cli("drift", code=4).stdout


def test_drawn_labels_alone_show_that_the_judge_has_moved(drawn, server):
    night = drawn.cli("nightly", "--date", DAY, "--catch-up", 0)
    assert "Warning" not in night.stderr
    assert server.calls == 2 * 60
    server.judge = lenient
    check = drift(drawn, code=4)
    assert check["test"]["broken"] == check["test"]["to_pass"] > 10


def test_a_check_gives_a_new_judge_no_first_verdict_on_held_out_items(drawn, server):
    drawn.set(criteria__good__rubric="Another rubric.")
    assert "judgelib calibrate" in drawn.cli("drift", code=2).stderr
    assert server.calls == 0


def test_with_no_labels_it_says_to_draw_some(project, server):
    assert "labels sample" in project.cli("drift", code=2).stderr
    assert server.calls == 0


def test_a_night_with_no_labels_does_not_warn_of_drift(project):
    project.write_logs(10)
    said = project.cli("nightly", "--date", DAY, "--uncalibrated", code=4).stderr
    assert not [line for line in said.splitlines() if "Warning" in line and "drift" in line.lower()]


def test_a_night_checks_drift_first_and_catches_up(known, server):
    known.write_logs(known.rows(10, day=DAY - timedelta(3)), "late.parquet")
    record = json.loads(known.cli("nightly", "--date", DAY, "--json").stdout)
    assert [day["action"] for day in record["days"]].count("published") == 2
    assert ["dev item" in request.trace for request in server.requests] == [True] * 80 + [
        False
    ] * 110


@pytest.mark.parametrize(("alerts", "code"), [(None, 4), ({}, 4), ({"drift": False}, 0)])
def test_a_night_on_which_the_judge_has_moved_still_publishes(known, server, alerts, code):
    server.judge = lambda r: lenient(r) if "dev item" in r.trace else marked_verdict(r)
    known.set(alerts=alerts)
    known.cli("nightly", "--date", DAY, code=code)
    assert known.overall()["estimate"] == 0.85


def test_a_failed_check_does_not_stop_the_night(known, server):
    too_long = error(400, "context_length_exceeded")
    server.judge = lambda r: too_long if "dev item" in r.trace else marked_verdict(r)
    assert "Drift is not checked" in known.cli("nightly", "--date", DAY).stderr
    assert known.overall()["estimate"] == 0.85


def test_a_night_has_one_budget(known, server):
    known.set(budget={"max_calls": 110})
    known.cli("nightly", "--date", DAY, code=3)
    assert server.calls == 110


def test_a_night_without_a_calibration_calls_nothing(known, server):
    known.set(criteria__good__rubric="Another rubric.")
    known.cli("nightly", "--date", DAY, code=2)
    assert server.calls == 0
