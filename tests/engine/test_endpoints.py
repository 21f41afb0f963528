"""Criteria with endpoints of their own, and gateways' headers."""

import json
import threading
from collections import Counter

import polars as pl
import pytest

import judgelib
from benchmarks.batch_service import BatchService
from judgelib.engine.batch import judging
from judgelib.engine.limits.limiter import Feedback, Limiter, RateLimits
from judgelib.engine.retries import MAX_DOUBTS
from judgelib.engine.routes import routes_of
from judgelib.runs import run_plan
from judgelib.testing import Simulator, error
from tests.conftest import day, marked_verdict

CHEAP, DEAR = {"input": 1, "output": 2}, {"input": 30, "output": 60}
SECRET = "s3cr3t-4f9a1c"


@pytest.fixture
def other(project):
    """A second endpoint, which judges the criterion `tone`."""
    with Simulator(marked_verdict) as simulator:
        endpoint = {"base_url": simulator.url, "model": "other-judge", "price": DEAR}
        tone = {"rubric": "Pass a kind answer.", "input": "{{ text }}", "endpoint": endpoint}
        project.set(endpoint__price=CHEAP, criteria__tone=tone)
        yield simulator


@pytest.fixture
def services(server, other, monkeypatch):
    monkeypatch.setattr(judging, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(judging, "LONGEST_PAUSE", 0.01)
    server.routes, other.routes = BatchService(server.judge), BatchService(other.judge)
    return server.routes, other.routes


def cost(simulator, price):
    tokens = [request.tokens - 20 for request in simulator.requests]
    return (sum(tokens) * price["input"] + 20 * len(tokens) * price["output"]) / 1e6


def actions(record):
    return {result["criterion"]: result["action"] for result in record["days"]}


def test_each_criterion_goes_to_its_endpoint_and_is_booked_at_its_price(project, server, other):
    project.write_logs(50)
    record = project.run("--uncalibrated", code=4)
    assert [r.json["model"] for r in server.requests] == ["simulated-judge"] * 50
    assert [r.json["model"] for r in other.requests] == ["other-judge"] * 50
    costs = [cost(server, CHEAP), cost(other, DEAR)]
    assert [entry["usd"] for entry in record["endpoints"]] == pytest.approx(costs)
    assert record["usd"] == pytest.approx(sum(costs))
    page = judgelib.write_report(project.config, project.folder / "report.html").read_text()
    assert f"${costs[1]:.2f} for 50 calls" in page


def test_a_run_has_no_dollars_if_an_endpoint_that_it_called_has_no_price(project, other):
    project.set(criteria__tone__endpoint__price=None)
    project.write_logs(5)
    assert project.run("--uncalibrated", code=4)["usd"] is None


def test_another_address_gets_nothing_of_the_common_one(project, server, other, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    project.set(endpoint__api_key_env="KEY", endpoint__provider="openai")
    project.set(endpoint__headers={"X-Team": "ours"}, endpoint__headers_env={"X-Gate": "KEY"})
    project.write_logs(1)
    project.run("--uncalibrated", code=4)
    ours = {b"authorization", b"x-team", b"x-gate"}
    assert ours <= server.requests[0].headers.keys()
    assert ours.isdisjoint(other.requests[0].headers)
    assert "store" not in other.requests[0].json


def test_a_providers_usual_key_is_not_sent_to_a_second_host_unasked(project, other, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", SECRET)
    project.set(endpoint__provider="azure", criteria__tone__endpoint__provider="azure")
    project.write_logs(1)
    assert (
        "Add `api_key_env`" in project.cli("run", "--date", day(0), "--uncalibrated", code=2).output
    )
    assert not other.calls


def test_two_criteria_do_not_share_a_usual_key_unasked(project, server, other, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", SECRET)
    project.set(criteria__good__endpoint={"provider": "azure", "base_url": f"{server.url}/own"})
    project.set(criteria__tone__endpoint__provider="azure")
    project.write_logs(1)
    refusal = project.cli("run", "--date", day(0), "--uncalibrated", code=2)
    assert "Add `api_key_env`" in refusal.output
    assert server.calls == other.calls == 0


@pytest.mark.parametrize(
    ("own", "status", "named"),
    [
        ({}, 401, " criteria.tone.endpoint.api_key_env"),
        ({}, 404, " criteria.tone.endpoint.model and criteria.tone.endpoint.base_url"),
        ({"model": "another"}, 404, " criteria.tone.endpoint.model and endpoint.base_url"),
    ],
)
def test_an_error_names_the_key_where_it_is_set(project, server, other, own, status, named):
    if own:
        project.set(criteria__tone__endpoint=own)
    server.judge = other.judge = lambda request: (
        marked_verdict(request)
        if request.json["model"] == "simulated-judge"
        else error(status, "no")
    )
    project.write_logs(1)
    assert named in project.run("--uncalibrated", code=2)["error"]


def test_rejected_rows_are_stored_when_the_budget_stops_a_run(project, server):
    server.judge = lambda r: error(400, "bad") if "BAD" in r.trace else marked_verdict(r)
    marks = pl.Series(["fine", "BAD", "fine"] * 30)
    project.write_logs(project.rows(90).with_columns(text=marks + pl.col("id")))
    project.set(budget__max_calls=50, endpoint__max_concurrency=1)
    project.run("--uncalibrated", code=3)
    tries = Counter(request.trace for request in server.requests)
    blamed = {trace for trace, count in tries.items() if count == MAX_DOUBTS}
    server.requests.clear()
    project.run("--uncalibrated", code=3)
    assert len(blamed) > len(blamed.intersection(r.trace for r in server.requests)) + 3


def test_another_model_keeps_the_key_but_not_the_price_limits_or_revision(project):
    own = {"price": CHEAP, "rpm": 5, "tpm": 5, "revision": "r", "batch_model": "b"}
    project.settings["endpoint"] |= own | {"api_key_env": "KEY"}
    project.set(criteria__good__endpoint={"model": "another"})
    endpoint = project.config.endpoint_of("good")
    assert endpoint.api_key_env == "KEY"
    assert not any(getattr(endpoint, key) for key in own)
    project.set(criteria__good__endpoint={"model": "simulated-judge", "timeout": 9})
    assert all(getattr(project.config.endpoint_of("good"), key) for key in own)


def test_a_criterions_params_keep_their_types_whatever_its_name(project):
    project.path.write_text(
        "{logs: {path: l, id: i, time: t}, store: s, criteria: {no: {rubric: r, input: i, "
        "endpoint: {base_url: 'http://127.0.0.1:1', model: 1.5, "
        "params: {seed: 1, logprobs: false}}}}}"
    )
    endpoint = project.config.endpoint_of("no")
    assert (endpoint.model, endpoint.params) == ("1.5", {"seed": 1, "logprobs": False})


def test_criteria_on_one_model_share_a_limiter_and_its_ceiling(project, other):
    project.set(criteria__tone__endpoint={"params": {"seed": 1}})
    assert len({route.limiter for route in routes_of(project.config)}) == 1
    limiter, shares = Limiter(lambda: 0.0), []
    for job in "ab":
        limiter.heartbeat(job, RateLimits(max_concurrency=10, run="one"), False)
    for job in "abab":
        shares.append(limiter.lease(job, 0, [1], Feedback()).concurrency)
    assert shares == [10, 0, 5, 5]


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.extra)])
def test_an_endpoint_that_waits_leaves_the_other_at_work(project, server, other, engine):
    is_done = threading.Event()
    server.judge = lambda r: marked_verdict(r) if is_done.wait(60) else error(401, "never_came")
    other.judge = lambda r: (other.calls == 200 and is_done.set()) or marked_verdict(r)
    project.write_logs(200)
    command = "--date", day(0), "--uncalibrated", "--json", "--engine", engine
    record = json.loads(project.spawn("run", *command).communicate()[0])
    assert (record["engine"], record["calls"]) == (engine, 400)
    assert set(actions(record).values()) == {"published"}


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (error(503, "down"), 3),
        (error(402, "insufficient_quota", retry_after="0.01"), 3),
        (error(401, "invalid_api_key"), 2),
    ],
)
def test_a_failing_endpoint_stops_only_its_own_criteria(project, server, other, reply, code):
    project.set(endpoint__max_outage=0.2)
    project.write_logs(100)
    server.judge = lambda _: reply
    record = project.run("--uncalibrated", code=code)
    assert actions(record) == {"good": "held", "tone": "published"}
    assert server.url in record["error"]
    server.judge = marked_verdict
    assert project.run("--uncalibrated", code=4)["calls"] == other.calls == 100


def test_a_backfill_goes_on_without_an_endpoint_that_failed(project, server, other, monkeypatch):
    monkeypatch.setattr(run_plan, "BATCH_ROWS", 1)
    for n in range(3):
        project.write_logs(project.rows(20, day=day(n)), f"{n}.parquet")
    server.judge = lambda _: error(401, "invalid_api_key")
    project.cli("backfill", "--from", day(0), "--to", day(2), "-y", "--uncalibrated", code=2)
    assert [project.overall(day=day(n), criterion="tone")["n_rows"] for n in range(3)] == [20] * 3
    assert server.calls <= 2


def test_the_budget_of_calls_is_exact_across_endpoints(project, server, other):
    project.set(budget__max_calls=51)
    project.write_logs(40)
    project.run("--uncalibrated", code=3)
    assert server.calls + other.calls == 51


def test_the_budget_of_dollars_holds_across_prices_and_is_used(project, server, other):
    project.set(budget__max_usd=0.5, endpoint__params={"max_tokens": 20})
    project.write_logs(200)
    project.run("--uncalibrated", code=3)
    assert 0.45 < cost(server, CHEAP) + cost(other, DEAR) <= 0.5


def test_every_key_is_checked_before_any_call(project, server, other):
    project.set(criteria__tone__endpoint__headers_env={"X-Gate": "NOT_SET_ANYWHERE"})
    labels = project.write_labels()
    for name in ("good", "tone"):
        project.cli("labels import", labels, "--criterion", name)
    assert "criteria.tone.endpoint" in project.cli("calibrate", code=2).output
    assert not server.calls


def test_batches_go_to_each_endpoint_with_its_headers(project, other, services, monkeypatch):
    monkeypatch.setenv("GATE", SECRET)
    project.set(criteria__tone__endpoint__headers_env={"X-Gate": "GATE"})
    seen = []
    other.routes = lambda request: (
        seen.append(request.headers.get(b"x-gate")) or services[1](request)
    )
    project.write_logs(30)
    record = project.run("--uncalibrated", "--batch", code=4)
    assert [len(service.answered) for service in services] == [30, 30]
    assert [entry["calls"] for entry in record["endpoints"]] == [30, 30]
    assert set(seen) == {SECRET.encode()}


def test_an_endpoint_without_batches_does_not_stop_another(project, server, services):
    server.routes = None
    project.write_logs(30)
    record = project.run("--uncalibrated", "--batch", code=2)
    assert actions(record) == {"good": "held", "tone": "published"}


def test_plan_gives_cost_and_time_by_endpoint(project, other):
    project.set(endpoint__rpm=60, criteria__tone__endpoint__rpm=30)
    project.write_logs(60)
    plan = judgelib.plan(project.config, day(0))
    assert [entry.seconds for entry in plan.endpoints] == [60, 120]
    assert plan.seconds == 120
    assert plan.endpoints[1].usd == pytest.approx(30 * plan.endpoints[0].usd, rel=0.01)
    assert plan.usd == pytest.approx(sum(entry.usd for entry in plan.endpoints))
    assert "other-judge" in project.cli("plan", "--date", day(0)).output


def test_headers_change_no_version_and_reach_no_file(calibrated, server, monkeypatch):
    monkeypatch.setenv("GATE", SECRET)
    calibrated.set(endpoint__headers_env={"authorization": "GATE"})
    calibrated.write_logs(5)
    calibrated.run()
    assert server.requests[0].headers[b"authorization"] == SECRET.encode()
    assert not any(SECRET.encode() in data for data in calibrated.stored_files().values())


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"headers": {f"X-Gate: {SECRET}": "a"}}, "no space or colon"),
        ({"headers": {f"X-Gate: {SECRET}": ["a"]}}, "valid string"),
        ({"headers": {"X-Team": f"{SECRET}\r\nHost: a"}}, "no line break"),
        ({"headers": {"X-Api-Key": SECRET}}, "headers_env"),
        ({"headers": {"X-Team": f"Bearer {SECRET}"}}, "headers_env"),
        ({"headers": {"Host": SECRET}}, "sets 'Host' itself"),
        ({"headers": {"X-A": SECRET}, "headers_env": {"x-a": "GATE"}}, "named twice"),
        ({"headers_env": {"X-Gate": SECRET}}, "never the secret itself"),
        ({"headers_env": {"X-Gate": "NOT_SET_ANYWHERE"}}, "NOT_SET_ANYWHERE is not set"),
        ({"headers_env": {"X-Gate": "GATE"}}, "GATE holds a line break"),
    ],
)
def test_a_bad_header_is_refused_and_not_repeated(project, server, monkeypatch, keys, advice):
    monkeypatch.setenv("GATE", f"{SECRET}\nmore")
    project.set(**{f"endpoint__{key}": value for key, value in keys.items()})
    project.write_logs(1)
    output = project.cli("run", "--date", day(0), "--uncalibrated", code=2).output
    assert advice in output
    assert SECRET not in output
    assert not server.calls


def test_align_shows_each_versions_model_and_measured_cost(project, server):
    judgelib.import_labels(project.config, project.write_labels(split="dev"))
    assert judgelib.align(project.config).prompt_versions[0].usd_per_1000_rows is None
    project.set(endpoint__price=CHEAP)
    judgelib.align(project.config)
    expected = [10 * cost(server, CHEAP)]
    server.requests.clear()
    project.set(criteria__good__endpoint={"model": "other-judge", "price": DEAR})
    output = project.cli("align").output
    expected.append(10 * cost(server, DEAR))
    versions = judgelib.alignment_report(project.config).prompt_versions
    assert [v.models for v in versions] == [["simulated-judge"], ["other-judge"]]
    assert [v.usd_per_1000_rows for v in versions] == pytest.approx(expected)
    assert "other-judge" in output
    assert f"${expected[1]:.2f}" in output


def test_a_failing_endpoint_leaves_anothers_criteria_calibrated(project, server, other):
    for name in ("good", "tone"):
        project.cli("labels import", project.write_labels(), "--criterion", name)
    server.judge = lambda _: error(401, "invalid_api_key")
    project.cli("calibrate", code=2)
    project.write_logs(1)
    plan = judgelib.plan(project.config, day(0))
    assert [entry.is_calibrated for entry in plan.criteria] == [False, True]
