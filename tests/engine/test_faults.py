"""Whole runs against a simulated endpoint that misbehaves."""

import errno
import os
import random
import ssl
import time
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest
import trustme

from judgelib.engine import retries
from judgelib.testing import Response, Simulator, completion, error, verdict


@pytest.fixture
def few_retries(monkeypatch):
    monkeypatch.setattr(retries, "MAX_FAILURES", 2)


def misbehave(server, replies):
    """Answer traces that hold a key of `replies` with its value, and the rest as before."""
    judge = server.judge

    def answer(request):
        reply = next((r for mark, r in replies.items() if mark in request.trace), None)
        return replace(reply) if reply else judge(request)

    server.judge = answer
    return judge


def marked_rows(project, count, marks):
    rows = project.rows(count)
    for number, mark in enumerate(marks, 1):
        rows[count - number, "text"] = f"{mark} {number}"
    return project.write_logs(rows)


def test_each_kind_of_failure_is_its_own_outcome(calibrated, server, few_retries):
    replies = {
        "server_error": error(500, "boom"),
        "timeout": Response(b"x" * 100, drip=True),
        "connection_error": Response(b"", reset=True),
        "filtered": error(400, "content_filter"),
        "too_long": error(400, "context_length_exceeded"),
        "unparsable": completion("{not json"),
        "refused": completion(None, refusal="No."),
        "truncated": completion('{"reas', finish_reason="length"),
        "rejected": error(400, "something_else"),
    }
    misbehave(server, replies)
    calibrated.set(endpoint__timeout=1.5)
    rows = marked_rows(calibrated, 100, replies)
    calibrated.run(code=4)
    bad = calibrated.verdicts().join(rows, on="id").filter(pl.col("label").is_null())
    assert sorted(bad["outcome"]) == sorted(replies)
    assert bad.select(pl.col("text").str.starts_with(pl.col("outcome")).all()).item()


def test_server_faults_lose_no_row_and_the_rerun_pays_nothing(calibrated, server):
    misbehave(server, {"rude": completion(None, refusal="No."), "huge": error(413, "too_large")})
    marked_rows(calibrated, 1000, ["rude", "huge"] * 5)
    server.fault_rate = 0.1
    outcomes = calibrated.run()["days"][0]["outcomes"]
    assert outcomes == {"judged": 990, "refused": 5, "too_long": 5}
    assert server.counts["faults"] > 50
    assert calibrated.run()["calls"] == 0


def test_rows_that_fail_all_night_are_the_only_calls_of_the_next_run(
    calibrated, server, few_retries
):
    judge = misbehave(server, {"cursed": error(503, "server_is_overloaded")})
    marked_rows(calibrated, 500, ["cursed"] * 100)
    assert calibrated.run(code=4)["days"][0]["n_unjudged"] == 100
    server.judge = judge
    assert calibrated.run()["calls"] == 100
    assert calibrated.overall()["n_unjudged"] == 0


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        (error(400, "unsupported_value", "'temperature' does not support 0"), "temperature"),
        (error(400, "bad_request", "Unknown field response_format"), "reply_format"),
        (error(401, "invalid_api_key", "Incorrect key sk-secret"), "api_key_env"),
        (error(404, "model_not_found"), "endpoint.model"),
    ],
)
def test_a_fault_of_the_config_stops_within_a_few_calls(project, server, reply, named):
    project.set(endpoint__params={"temperature": 0})
    project.write_logs(1000)
    server.judge = lambda _: reply
    message = project.cli("run", "--date", project.day, "--uncalibrated", code=2).stderr
    assert named in message
    assert server.calls <= 5
    assert not list(project.store.glob("cache/**/*.parquet"))


def test_a_server_that_knows_no_reply_schema_works_in_text_format(project, server):
    def strict(request):
        is_known = set(request.json) <= {"model", "messages"}
        return completion("Pass. It is fine.") if is_known else error(400, "unknown_field")

    server.judge = strict
    project.set(endpoint__reply_format="text")
    project.write_logs(10)
    assert project.run("--uncalibrated", code=4)["days"][0]["raw_rate"] == 1


def test_a_lasting_quota_error_stops_the_job_resumably(calibrated, server):
    judge = server.judge
    server.judge = lambda r: judge(r) if server.calls <= 60 else error(429, "insufficient_quota")
    calibrated.write_logs(100)
    assert "quota is used up" in calibrated.run(code=3)["error"]
    assert not (calibrated.store / "metrics").exists()
    server.judge = judge
    assert calibrated.run()["calls"] == 40


def test_a_passing_quota_error_is_waited_out(calibrated, server):
    judge, times = server.judge, []

    def twice(request):
        times.append(time.monotonic())
        return (
            error(429, "insufficient_quota", retry_after="1") if len(times) <= 2 else judge(request)
        )

    server.judge = twice
    calibrated.set(endpoint__max_concurrency=1)
    calibrated.write_logs(20)
    assert calibrated.run()["days"][0]["n_unjudged"] == 0
    assert min(times[1] - times[0], times[2] - times[1]) >= 0.99


@pytest.mark.parametrize("rows", [50, 5000])
def test_an_outage_publishes_nothing(calibrated, server, few_retries, rows):
    server.judge = lambda _: error(503, "down")
    calibrated.set(endpoint__max_outage=0.3)
    calibrated.write_logs(rows)
    assert "resume" in calibrated.run("--engine", "local", code=3)["error"]
    assert not (calibrated.store / "metrics").exists()


def test_a_trace_larger_than_a_minutes_tokens_is_flagged_and_not_cut(calibrated, server):
    calibrated.set(endpoint__tpm=1_200_000)
    calibrated.write_logs(marked_rows(calibrated, 30, ["x" * 5_000_000]).reverse())
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 29, "too_long": 1}
    assert server.calls == 29


def test_a_row_that_is_always_refused_holds_back_neither_the_rest_nor_the_day(calibrated, server):
    misbehave(server, {"vast": error(429, "rate_limit_exceeded")})
    calibrated.set(endpoint__max_outage=0.3, endpoint__max_concurrency=1)
    calibrated.write_logs(marked_rows(calibrated, 30, ["vast"]).reverse())
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 29, "rate_limited": 1}


def test_random_refusals_lose_no_row(calibrated, server):
    judge, chance = server.judge, random.Random(0)
    server.judge = lambda r: error(429, "slow_down") if chance.random() < 0.05 else judge(r)
    calibrated.write_logs(1000)
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 1000}


def test_a_prompt_that_ollama_cut_gets_no_verdict(calibrated, server):
    cut = verdict("pass", prompt_tokens=512, system_fingerprint="fp_ollama")
    misbehave(server, {"long": cut})
    marked_rows(calibrated, 30, ["long " * 450])
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 29, "too_long": 1}


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.extra)])
def test_a_cap_on_calls_is_used_exactly_and_the_next_run_resumes(calibrated, server, engine):
    server.latency = 0.02
    calibrated.write_logs(400)
    calibrated.set(budget__max_calls=251)
    assert "budget" in calibrated.run("--engine", engine, code=3)["error"]
    assert server.calls == 251
    assert calibrated.run()["calls"] == 149


def test_dollars_are_reserved_before_calls_go_out_together(calibrated, server):
    server.latency = 0.05
    calibrated.write_logs(2000)
    calibrated.set(endpoint__price={"input": 10, "output": 30}, budget__max_usd=0.5)
    record = calibrated.run(code=3)
    billed = sum((request.tokens - 20) * 10 + 20 * 30 for request in server.requests) / 1e6
    assert record["usd"] == pytest.approx(billed)
    assert 0.4 < billed <= 0.5


def test_a_slow_local_server_gets_no_pile_of_timeouts(calibrated, server):
    server.latency, server.slots = 0.02, 1
    calibrated.set(endpoint__timeout=1)
    calibrated.write_logs(150)
    assert calibrated.run()["calls"] == 150


def test_neither_the_key_nor_a_trace_leaks_into_errors_or_records(project, server, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "sk-secret")
    project.set(endpoint__api_key_env="JUDGE_KEY")
    project.write_logs(project.rows(10).with_columns(text="private " + pl.col("id")))
    server.judge = lambda r: error(400, "bad", f"{r.headers} {r.trace}")
    output = project.cli("run", "--date", project.day, "--uncalibrated", code=2).output
    assert server.requests[0].headers[b"authorization"] == b"Bearer sk-secret"
    kept = output.encode() + b"".join(project.stored_files().values())
    assert b"HTTP 400" in kept
    assert b"secret" not in kept
    assert b"private" not in kept


@pytest.mark.parametrize("place", [0.3, 0.999])
def test_a_corrupt_segment_costs_only_its_own_rows(calibrated, server, place):
    calibrated.write_logs(50)
    calibrated.run()
    (segment,) = calibrated.store.glob("cache/*/dt=*/*.parquet")
    later = calibrated.day.replace(day=2)
    calibrated.write_logs(calibrated.rows(30, day=later), "later.parquet")
    calibrated.run(day=later)
    figures, content = calibrated.figures(), bytearray(segment.read_bytes())
    start = int(len(content) * place)
    content[start : start + 600] = bytes(600)
    segment.write_bytes(content)
    calibrated.write_logs(50)
    result = calibrated.cli("run", "--date", later, "--catch-up", 1)
    assert f"{segment.name} is damaged" in result.stderr
    assert server.calls == 50 + 30 + 50
    assert calibrated.figures().equals(figures)


def test_a_full_disk_stops_the_job_and_keeps_what_was_stored(calibrated, server, monkeypatch):
    calibrated.write_logs(50)
    calibrated.run()
    figures = calibrated.figures()
    calibrated.write_logs(calibrated.rows(10, start=50), "more.parquet")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", full)
        assert "No space left on device" in calibrated.run(code=3)["error"]
    assert calibrated.figures().equals(figures)
    calibrated.run()
    assert server.calls == 60


def test_a_proxy_from_the_environment_is_used(project, server, monkeypatch):
    project.set(endpoint__base_url="http://127.0.0.1:9/v1")
    project.write_logs(3)
    for name in ("NO_PROXY", "no_proxy", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTP_PROXY", server.url.removesuffix("/v1"))
    project.run("--uncalibrated", code=4)
    assert Counter(r.path for r in server.requests) == {"http://127.0.0.1:9/v1/chat/completions": 3}


def test_a_private_certificate_authority_is_trusted_only_when_named(project, tmp_path):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    project.write_logs(3)
    with Simulator(tls=context) as secure:
        project.set(endpoint__base_url=secure.url)
        options = "--date", project.day, "--uncalibrated"
        assert "SSL_CERT_FILE" in project.cli("run", *options, code=2).stderr
        project.cli("run", *options, env={"SSL_CERT_FILE": str(tmp_path / "ca.pem")}, code=4)
        assert secure.calls == 3
