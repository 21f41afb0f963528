"""Only an answer about the row itself is final. The provider's trouble never is."""

import json
import random
import threading
from dataclasses import replace

import polars as pl
import pytest

from benchmarks.batch_service import BatchService
from judgelib.testing import Response, completion, error, verdict
from tests.conftest import DAY, marked_verdict
from tests.faults.judges import during, edited, named, where

CUT = completion("Pass, at first sight, but when we")
FAIL = json.dumps({"reasoning": "The sum is wrong.", "label": "fail", "confidence": 0.9})
BROKEN = {
    "error": edited(CUT, choice={"finish_reason": "error"}),
    "aborted": edited(CUT, choice={"finish_reason": "aborted"}),
    "no resources": completion("", finish_reason="insufficient_system_resource"),
    "an unknown ending": edited(CUT, choice={"finish_reason": "upstream_hiccup"}),
    "in the choice": edited(verdict("pass"), choice={"error": {"code": 502, "message": "lost"}}),
    "beside the choice": edited(verdict("pass"), error={"message": "lost"}),
    "blank": completion(""),
    "no ending": edited(CUT, choice={"finish_reason": None}),
    "upstream's ending": edited(CUT, choice={"native_finish_reason": "error"}),
    "no filter": error(400, "content_filter_error"),
    "endless": Response(b" " * (9 << 20)),
}
ACCOUNT = {
    "usage limits": error(
        400, "invalid_request_error", "You have reached your specified API usage limits."
    ),
    "budget": error(422, "budget_exceeded"),
    "unknown wording": error(400, "invalid_request_error", "This workspace is frozen."),
    "forbidden": error(403, "forbidden"),
    "capacity": error(498, "flex_tier"),
    "a day's quota": error(429, "exhausted", "Quota exceeded for requests per day"),
    "refusals": error(429, "rate_limit_exceeded"),
    "inside a 200": Response(b'{"error": {"code": 402, "message": "no credit"}}'),
    "silence": replace(verdict("pass"), delay=60),
}


def one_marked(project, count=100, place=0):
    rows = project.rows(count)
    rows[place, "text"] = "odd BAD"
    return project.write_logs(rows)


def outcome_of_marked(project):
    return project.verdicts().filter(id=f"{DAY}-0").select("outcome", "label").row(0)


@pytest.mark.parametrize("name", BROKEN)
def test_a_reply_that_broke_off_is_no_verdict_and_is_sent_again(calibrated, server, name):
    one_marked(calibrated)
    server.judge = where("odd", BROKEN[name])
    calibrated.run()
    assert outcome_of_marked(calibrated) == ("server_error", None)
    server.judge = marked_verdict
    assert calibrated.run()["calls"] == 1
    assert outcome_of_marked(calibrated) == ("judged", "fail")


def test_a_refusal_inside_a_200_slows_down_and_an_overflow_is_the_rows(calibrated, server):
    def inside(**stated):
        return edited(completion("", finish_reason="error"), choice={"error": stated})

    one_marked(calibrated)
    during(server, 50, 50, inside(code=429, message="slow down"))
    server.judge = where("odd", inside(code=400, message="maximum context length"), server.judge)
    assert calibrated.run()["refused"] == 1
    assert outcome_of_marked(calibrated) == ("too_long", None)
    assert calibrated.run()["calls"] == 0


@pytest.mark.parametrize(("rows", "answered"), [(300, 100), (300, 295), (3, 1)])
@pytest.mark.parametrize("name", ACCOUNT)
def test_the_accounts_trouble_is_never_the_rows(calibrated, server, name, rows, answered):
    calibrated.write_logs(calibrated.rows(rows, bad=max(1, rows // 5)))
    calibrated.set(endpoint__max_outage=0.2, endpoint__timeout=0.5 if name == "silence" else 30)
    during(server, answered + 1, 10**6, ACCOUNT[name])
    # A few rejected last rows cannot be told from bad ones, so their day goes on without them.
    is_forgiven = answered == 295 and name in ("unknown wording", "forbidden")
    record = calibrated.run(code=0 if is_forgiven else 3)
    assert (calibrated.store / "metrics").exists() == is_forgiven, record
    server.judge = marked_verdict
    calibrated.set(endpoint__timeout=30)
    assert calibrated.run()["calls"] == rows - answered
    assert calibrated.overall()["n_unjudged"] == 0


def test_a_short_spell_of_403s_costs_no_row(calibrated, server):
    calibrated.write_logs(500)
    during(server, 100, 120, error(403, "forbidden"))
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 500}


def test_a_row_that_fails_again_while_others_succeed_is_blamed_for_good(calibrated, server):
    one_marked(calibrated)
    server.judge = where("odd", error(400, "invalid_request_error"))
    calibrated.run()
    assert outcome_of_marked(calibrated) == ("rejected", None)
    assert calibrated.run()["calls"] == 0


def test_a_run_of_bad_rows_does_not_pass_for_an_outage(calibrated, server):
    rows = calibrated.rows(2000).reverse()
    is_odd = pl.int_range(2000).is_between(10, 89)
    calibrated.write_logs(
        rows.with_columns(text=pl.when(is_odd).then("odd " + pl.col("id")).otherwise("text"))
    )
    calibrated.set(endpoint__max_concurrency=4)
    server.judge = where("odd", error(403, "blocked"))
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 1920, "rejected": 80}


def test_a_last_row_that_always_hangs_holds_back_its_day_only_once(calibrated, server):
    one_marked(calibrated, place=99)
    calibrated.set(endpoint__max_outage=0.2, endpoint__timeout=0.5, endpoint__max_concurrency=1)
    server.judge = where("odd", ACCOUNT["silence"])
    calibrated.run(code=3)
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 99, "timeout": 1}


def test_a_token_limit_under_one_call_is_named_and_nothing_is_cached(calibrated, server):
    calibrated.write_logs(50)
    calibrated.set(endpoint__tpm=100)
    assert "endpoint.tpm" in calibrated.run(code=3)["error"]
    calibrated.set(endpoint__tpm=None)
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 50}


def test_a_header_that_states_less_than_was_accepted_is_not_believed(calibrated, server):
    calibrated.write_logs(500)
    headers = {"x-ratelimit-limit-tokens": "100"}
    during(server, 50, 10**6, lambda r: replace(marked_verdict(r), headers=headers))
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 500}


@pytest.mark.parametrize("status", [413, 429])
def test_a_row_over_the_providers_token_limit_waits_for_a_higher_one(calibrated, server, status):
    one_marked(calibrated)
    message = "Request too large for the model on tokens per minute (TPM)"
    server.judge = where("odd", error(status, "rate_limit_exceeded", message))
    assert calibrated.run()["calls"] == 100
    server.judge = marked_verdict
    assert calibrated.run()["calls"] == 1


def test_the_configs_limit_wins_over_a_header_while_nothing_is_refused(calibrated, server):
    calibrated.write_logs(200)
    calibrated.set(endpoint__rpm=60_000)
    headers = {"x-ratelimit-limit-requests": "1"}  # to keep to it would take hours
    server.judge = lambda r: replace(marked_verdict(r), headers=headers)
    running = calibrated.spawn("run", "--date", DAY)
    watchdog = threading.Timer(60, running.kill)
    watchdog.start()
    running.communicate()
    watchdog.cancel()
    assert (running.returncode, server.calls) == (0, 200)


def test_every_plain_verdict_is_read_and_no_doubtful_one(calibrated, server):
    plain = [
        f"Does it pass? The sum is wrong, so fail.\n</think>\n\n{FAIL}",
        f"I must answer as {{reasoning, label}}.</think>{FAIL}",
        f'A draft: {{"label": "pass"}}. No.\n</think>\n{FAIL}',
        f"<reasoning>It might pass.</reasoning>\n{FAIL}",
        f"<reasoning>{FAIL}</reasoning>",
        f"It may seem to pass, but the sum is wrong.\n{FAIL}",
        f"```json\n{FAIL}\n```\nLet me know if you need more.",
        f"{FAIL}\n\nIt would need the right sum to pass.",
        FAIL.replace("is wrong", "is\nwrong"),
        FAIL.replace("sum", r"\(x=2\)"),
        FAIL.replace("sum", '"sum"'),
        FAIL.replace("0.9", "0.9,"),
        "Fail. It does not pass.",
    ]
    doubtful = [
        "Pass, at first sight. But the sum is wrong, so: fail",
        "Pass. Or so I thought; on reflection it fails.",
        "Pass, it seemed, and yet it does not pass.",
        "Pass.\nThe sum is off.\nFinal verdict: fail\nSorry.",
        "Pass, at first sight. But the sum is wrong, so I have to say fail.",
        "Pass. Wait, no: fail. The total is wrong.",
        "Pass. On reflection I change my verdict to fail.",
        "Pass. Wait, the sum is wrong. Fail, because 2+2 is 4.",
        f"{FAIL}\nOn reflection, pass.",
        f"The answer contains {FAIL} and that is fine.",
        f"<think>A draft: {FAIL}",
        FAIL[:-20],
    ]
    filtered = ["SAFETY", "content_filter: PROHIBITED_CONTENT"]
    replies = [completion(text) for text in plain + doubtful]
    replies += [completion(None, finish_reason=reason) for reason in filtered]
    server.judge = lambda request: replies[int(request.trace.split()[1])]
    numbers = pl.int_range(len(replies)).cast(pl.String)
    calibrated.write_logs(calibrated.rows(len(replies)).with_columns(id=numbers, text=numbers))
    calibrated.run(code=4)
    found = calibrated.verdicts().sort(pl.col("id").cast(int))
    expected = ["fail"] * len(plain) + ["unparsable"] * len(doubtful) + ["filtered"] * 2
    assert found.select(pl.coalesce("label", "outcome")).to_series().to_list() == expected


def test_a_batch_follows_the_same_rule(calibrated, server):
    service = server.routes = BatchService(where("odd", error(400, "invalid_request_error")))
    one_marked(calibrated)
    calibrated.run("--batch")
    assert outcome_of_marked(calibrated) == ("rejected", None)
    calibrated.run("--batch")  # alone, it is still no sign of a wrong setting
    service.judge = lambda r: marked_verdict(r) if len(service.sizes) > 3 else BROKEN["error"]
    calibrated.run("--batch")
    assert (outcome_of_marked(calibrated), service.sizes) == (("judged", "fail"), [100, 1, 1, 1])


def test_an_error_that_quotes_its_row_is_not_taken_for_the_quota(calibrated, server):
    one_marked(calibrated)
    server.judge = where("odd", error(400, "invalid", "Bad input: take two pills per day"))
    for _ in range(2):
        assert calibrated.run()["days"][0]["n_unjudged"] == 1


def test_a_late_row_that_is_rejected_alone_is_no_sign_of_a_wrong_setting(calibrated, server):
    calibrated.write_logs(100)
    calibrated.run()
    calibrated.write_logs(
        calibrated.rows(1, start=100).with_columns(text=pl.lit("odd")), "late.parquet"
    )
    server.judge = where("odd", error(400, "invalid_request_error"))
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 100, "rejected": 1}


@pytest.mark.parametrize(("last", "code"), [(112, 0), (10**6, 3)])
def test_a_fallback_in_mid_run_is_waited_out_or_resumed(calibrated, server, last, code):
    calibrated.write_logs(1000)
    during(server, 101, last, named("fallback"))
    calibrated.run(code=code)
    server.judge = marked_verdict
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 1000}


@pytest.mark.parametrize("reply", [completion(""), error(400, "invalid_request_error")])
def test_one_labelled_item_that_always_fails_blocks_no_command_for_good(project, server, reply):
    for split in "dev", "test":
        project.cli("labels import", project.write_labels(split=split))
    project.set(endpoint__max_concurrency=1)
    server.judge = where("item 99.", reply)
    project.spawn("calibrate").communicate()
    for command in "calibrate", "align", "align", "drift":
        project.cli(command)


def test_a_row_that_chance_rejects_first_and_three_times_is_not_blamed(calibrated, server):
    rejections = {"-0.": 3, "-40.": 1}

    def judge(request):
        mark = next((mark for mark in rejections if mark in request.trace), None)
        if rejections.get(mark):
            rejections[mark] -= 1
            return error(403, "frozen")
        return marked_verdict(request)

    server.judge = judge
    calibrated.set(endpoint__max_concurrency=1)
    calibrated.write_logs(50)
    calibrated.run()
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 50}


def test_rejections_that_strike_at_random_blame_no_row(calibrated, server):
    chance = random.Random(0)
    server.judge = lambda r: error(403, "frozen") if chance.random() < 0.4 else marked_verdict(r)
    calibrated.write_logs(1000)
    calibrated.run()
    server.judge = marked_verdict
    assert calibrated.run()["days"][0]["outcomes"] == {"judged": 1000}


def test_many_rejected_rows_with_no_others_beside_them_hold_their_day_once(calibrated, server):
    calibrated.write_logs(900)
    calibrated.run()
    late = calibrated.rows(100, start=900).with_columns(text="odd " + pl.col("id"))
    calibrated.write_logs(late, "late.parquet")
    server.judge = where("odd", error(400, "invalid_request_error"))
    calibrated.run(code=3)
    calibrated.run(code=4)
    assert (calibrated.overall()["status"], calibrated.overall()["n_unjudged"]) == (
        "incomplete",
        100,
    )
