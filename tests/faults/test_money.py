"""`max_usd` is a promise under default settings."""

import json
import resource
from dataclasses import replace

import polars as pl
import pytest

import judgelib
from benchmarks.batch_service import BatchService
from judgelib.testing import completion, error, verdict
from tests.conftest import DAY, day, marked_verdict
from tests.faults.judges import during, edited, label_of, where, write_day

PRICE = {"input": 1, "output": 10}


class Till:
    """A simulated judge whose replies want `length(call)` tokens, and that adds up its own bill."""

    def __init__(self, length, *, obeys_caps, delay=0.0, field="max_completion_tokens"):
        self.length, self.obeys_caps, self.delay = length, obeys_caps, delay
        self.calls, self.usd, self.caps, self.field = 0, 0.0, [], field

    def __call__(self, request):
        self.calls += 1
        self.caps.append(cap := request.json.get(self.field))
        output, reply = self.length(self.calls), verdict(label_of(request))
        if self.obeys_caps and cap and output > cap:
            output, reply = cap, completion('{"reasoning": "Well', finish_reason="length")
        self.usd += (100 * PRICE["input"] + output * PRICE["output"]) / 1e6
        usage = {"prompt_tokens": 100, "completion_tokens": output}
        return replace(edited(reply, usage=usage), delay=self.delay)


@pytest.mark.parametrize(
    ("length", "obeys_caps", "engine"),
    [
        (32_000, False, "local"),
        (16_000, True, "local"),
        (120_000, True, "local"),
        (16_000, True, "ray"),
    ],
)
def test_the_cap_holds_when_replies_grow_long(calibrated, server, length, obeys_caps, engine):
    calibrated.write_logs(3000)
    calibrated.set(endpoint__price=PRICE, budget__max_usd=20)
    till = Till(lambda call: length if call > 1000 else 20, obeys_caps=obeys_caps, delay=0.05)
    server.judge = till
    record = calibrated.run("--engine", engine, code=3)
    assert 15 < till.usd <= 20
    assert record["usd"] == pytest.approx(till.usd)


def test_a_reply_that_the_budgets_cap_cuts_short_is_asked_for_again(calibrated, server):
    calibrated.write_logs(300)
    calibrated.set(endpoint__price=PRICE, budget__max_usd=2)
    server.judge = where(
        "-77.", Till(lambda _: 9000, obeys_caps=True), Till(lambda _: 20, obeys_caps=True)
    )
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 300}


def test_requests_go_as_they_are_while_the_budget_is_ample(calibrated, server):
    calibrated.write_logs(100)
    calibrated.set(endpoint__price=PRICE, budget__max_usd=1000)
    server.judge = till = Till(lambda _: 20, obeys_caps=True)
    calibrated.run()
    assert till.caps == [None] * 100


@pytest.mark.parametrize("field", ["max_completion_tokens", "max_tokens"])
def test_a_small_budget_does_not_hold_back_a_server_that_obeys_caps(calibrated, server, field):
    calibrated.write_logs(1500)
    calibrated.set(endpoint__price=PRICE, budget__max_usd=2)  # six replies of 32,768 tokens
    till, delay, sent = Till(lambda _: 20, obeys_caps=True, delay=0.3, field=field), 0.3, []
    server.judge = lambda request: sent.append(server.last_call) or till(request)
    calibrated.run()
    assert max(sum(start <= at < start + delay for at in sent) for start in sent[::10]) > 50


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_server_that_refuses_a_cap_still_works_under_a_budget(calibrated, server, status):
    calibrated.write_logs(300)
    calibrated.set(endpoint__price=PRICE, budget__max_usd=1)
    server.judge = lambda r: (
        error(status, "unknown_field")
        if any("max_" in key for key in r.json)
        else marked_verdict(r)
    )
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 300}


@pytest.mark.parametrize(("provider", "obeys_caps"), [("openai", True), ("generic", False)])
def test_the_cap_holds_in_batches(calibrated, server, provider, obeys_caps):
    calibrated.write_logs(200)
    calibrated.set(endpoint__price=PRICE, budget__max_usd=1.5, endpoint__provider=provider)
    till = Till(lambda _: 16_000, obeys_caps=obeys_caps)
    server.routes = BatchService(till)
    record = calibrated.run("--batch", code=3)
    assert 1 < record["usd"] == pytest.approx(till.usd / 2) and till.usd / 2 <= 1.05 * 1.5


def test_calls_that_give_no_verdict_are_booked(calibrated, server):
    calibrated.write_logs(100)
    calibrated.set(endpoint__price={"input": 0, "output": 1000})
    during(server, 10, 19, completion("", finish_reason="error"))
    record = calibrated.run()
    assert (record["calls"], record["usd"]) == (110, pytest.approx(110 * 0.02))


def test_a_reply_that_never_came_is_booked_by_estimate(calibrated, server):
    calibrated.write_logs(100)
    calibrated.set(endpoint__price={"input": 0, "output": 1000}, endpoint__timeout=1)
    during(server, 10, 10, replace(verdict("pass"), delay=60))
    assert calibrated.run()["usd"] == pytest.approx(2.1, abs=0.09)


def test_replies_that_could_not_be_stored_are_booked(calibrated, server):
    calibrated.write_logs(3000)
    calibrated.set(endpoint__price={"input": 0, "output": 1000})

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))

    output, _ = calibrated.spawn(
        "run", "--date", DAY, "--json", preexec_fn=small_files
    ).communicate()
    record = json.loads(output)
    assert (record["exit_code"], record["calls"]) == (3, server.calls)
    assert record["usd"] == pytest.approx(server.calls * 0.02)


def planned_usd(project, **endpoint):
    project.set(endpoint=endpoint)
    return judgelib.plan(project.config, DAY).usd


def test_the_price_is_that_of_the_host_and_the_tier(project):
    project.write_logs(project.rows(10).with_columns(pl.col("text").str.pad_end(400_000, ".")))
    openai = {"base_url": "https://api.openai.com/v1", "model": "gpt-5.6-sol"}
    azure = openai | {"base_url": "https://team.openai.azure.com/openai/v1"}
    priority = {"params": {"service_tier": "priority"}}
    usual = planned_usd(project, **openai)
    assert planned_usd(project, **azure) / usual == pytest.approx(1.25, abs=0.01)
    assert planned_usd(project, **openai, **priority) / usual == pytest.approx(2)
    assert planned_usd(project, **azure, **priority) / usual == pytest.approx(2.5, abs=0.02)
    hosted = planned_usd(project, base_url="https://api.cerebras.ai/v1", model="gpt-oss-120b")
    assert hosted > 5 * planned_usd(project, base_url="http://127.0.0.1/v1", model="gpt-oss-120b")


@pytest.mark.parametrize(
    ("stated", "factor"),
    [
        ({"service_tier": "priority"}, 2),
        ({"usage": {"prompt_tokens": 100, "completion_tokens": 20, "cost": 0.0015}}, 5),
        ({"usage": {"prompt_tokens": 300_000, "completion_tokens": 20}}, 6000),
    ],
)
def test_what_a_reply_says_of_its_price_is_booked(project, server, stated, factor):
    project.write_logs(10)
    project.set(endpoint__model="gpt-5.4")
    server.judge = lambda _: verdict("pass")
    usual = project.run("--uncalibrated", code=4)["usd"]
    project.set(endpoint__revision="again")
    server.judge = lambda _: edited(verdict("pass"), **stated)
    found = project.run("--uncalibrated", code=4)["usd"]
    prices = {2: 2 * usual, 5: 0.015, 6000: 10 * (300_000 * 5 + 20 * 22.5) / 1e6}
    assert found == pytest.approx(prices[factor])


@pytest.mark.parametrize(("values", "most"), [(50_000, 11_000), (100, 31_000)])
def test_segments_cannot_make_an_automatic_sample_run_away(project, values, most):
    project.set(sample="auto", logs__segments=["user"])
    labels = pl.read_csv(project.write_labels(95, 5, 95, 5))
    labels.with_columns(user=pl.int_range(200) % 100).write_csv(project.folder / "labels.csv")
    project.cli("labels import", project.folder / "labels.csv")
    project.cli("calibrate")
    project.write_logs(project.rows(100_000).with_columns(user=pl.int_range(100_000) % values))
    result = project.cli("plan", "--date", DAY, "--json")
    assert 1000 < json.loads(result.stdout)["calls"] < most
    assert "sample: auto is bounded" in result.stderr


def test_the_tries_of_one_night_share_a_budget(calibrated, server, monkeypatch):
    judgelib.import_labels(calibrated.config, calibrated.write_labels(4, 1, 4, 1, split="dev"))
    calibrated.write_logs(500)
    calibrated.set(budget__max_calls=300)
    for night, calls in ("first", 300), ("first", 300), ("second", 600):
        monkeypatch.setenv("JUDGELIB_BUDGET_ID", night)
        calibrated.cli("nightly", "--date", DAY, code=3)
        assert server.calls == calls


def test_replies_that_never_came_count_against_the_next_try(calibrated, server, monkeypatch):
    monkeypatch.setenv("JUDGELIB_BUDGET_ID", "tonight")
    calibrated.write_logs(50)
    calibrated.set(endpoint__price=PRICE, budget__max_usd=1, endpoint__timeout=0.2)
    server.judge = till = Till(lambda _: 16_000, obeys_caps=False, delay=60)
    for _ in range(3):
        calibrated.run(code=3)
    assert 0 < till.usd <= 1


def test_a_cap_that_hidden_reasoning_fills_is_raised(calibrated, server):
    def reasoning(request):
        cap = request.json.get("max_completion_tokens", 3000)
        reply = marked_verdict(request) if cap >= 3000 else completion("{", finish_reason="length")
        usage = {"prompt_tokens": 100, "completion_tokens": 1, "total_tokens": 100 + min(cap, 3000)}
        return edited(reply, usage=usage)

    calibrated.write_logs(20)
    calibrated.set(endpoint__price=PRICE, budget__max_usd=2)
    server.judge = reasoning
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 20}


def test_one_long_reply_does_not_put_later_rows_over_the_token_limit(project, server):
    project.write_logs(8)
    project.set(endpoint__price=PRICE, budget__max_usd=2, endpoint__provider="openai")
    project.set(endpoint__tpm=60_000, endpoint__max_concurrency=1)
    short, long = (Till(lambda _, n=n: n, obeys_caps=True) for n in (20, 5000))
    server.judge = where("-1.", long, short)
    assert project.run("--uncalibrated", code=4)["days"][0]["outcomes"] == {"judged": 8}


def test_runs_that_share_a_budget_keep_to_it_side_by_side(calibrated, server, monkeypatch):
    monkeypatch.setenv("JUDGELIB_BUDGET_ID", "tonight")
    server.latency = 0.05
    calibrated.set(budget__max_calls=300, endpoint__max_concurrency=8)
    for offset in 0, 1:
        write_day(calibrated, offset, 400)
    for running in [calibrated.spawn("run", "--date", day(offset)) for offset in (0, 1)]:
        running.communicate()
    assert server.calls == 300
