import socket
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import judgelib
from judgelib.alerts import webhook
from judgelib.testing import Response, completion, error
from tests.conftest import DAY, marked_verdict
from tests.report.reader import Reader

WEEK = [DAY - timedelta(back) for back in range(6, -1, -1)]


def kinds(record):
    return [(alert["date"], alert["kind"]) for alert in record["alerts"]]


def write_week(project, drop_on):
    days = [project.rows(200, bad=90 if day == drop_on else 40, day=day) for day in WEEK]
    project.write_logs(pl.concat(days))


@pytest.fixture
def posts(calibrated, server):
    """What a webhook has received, in a project whose day is under its floor."""
    received = []
    server.routes = lambda request: received.append(request.json) or Response(b"{}")
    calibrated.set(alerts={"floor": 0.8, "webhook": f"{server.url}/hook/s3cret"})
    calibrated.write_logs(calibrated.rows(200, bad=120))
    return received


def test_a_planted_drop_raises_one_alert_on_its_day(calibrated):
    calibrated.set(alerts={}, logs__segments=["product"])
    write_week(calibrated, WEEK[4])
    nights = [calibrated.run(day=day, code=4 if day == WEEK[4] else 0) for day in WEEK]
    assert [alert for night in nights for alert in kinds(night)] == [(str(WEEK[4]), "drop")]
    assert "overall by 31.2 points" in nights[4]["alerts"][0]["message"]


def test_a_catch_up_alerts_on_the_days_that_it_publishes(calibrated):
    calibrated.set(alerts={})
    write_week(calibrated, WEEK[4])
    assert kinds(calibrated.run("--catch-up", 6, code=4)) == [(str(WEEK[4]), "drop")]
    assert kinds(calibrated.run("--catch-up", 6)) == []


def test_there_are_no_alerts_unless_the_config_asks(calibrated):
    write_week(calibrated, DAY)
    assert kinds(calibrated.run("--catch-up", 6)) == []
    calibrated.set(alerts={"drop": False})
    assert kinds(calibrated.run()) == []


@pytest.mark.parametrize("shadow", [[], ["--shadow"]])
def test_a_backfill_pages_nobody(calibrated, posts, shadow):
    calibrated.cli("backfill", "--from", DAY, "--to", DAY, "--yes", *shadow)
    assert posts == []


def test_a_wide_interval_unjudged_rows_and_an_old_calibration_each_alert(calibrated, server):
    day = datetime.now(UTC).date() + timedelta(91)
    server.judge = lambda r: completion("?") if "0.\n" in r.trace else marked_verdict(r)
    calibrated.set(alerts={"max_width": 0.1, "floor": 0.85})
    calibrated.write_logs(calibrated.rows(200, day=day))
    record = calibrated.run(day=day, code=4)
    assert [kind for _, kind in kinds(record)] == ["width", "unjudged", "calibration"]
    assert Reader(calibrated).alerts() == [["calibration", "unjudged", "width"], []]


def test_a_rerun_keeps_its_exit_code_and_does_not_post_again(calibrated, posts):
    first, second = calibrated.run(code=4), calibrated.run(code=4)
    assert kinds(first) == kinds(second) == [(str(DAY), "floor")]
    assert [post["alerts"] for post in posts] == [first["alerts"]]
    assert "answer" not in str(posts)


def test_a_stopped_run_alerts_on_what_it_did_publish(calibrated, posts):
    calibrated.set(budget={"max_calls": 300})
    calibrated.write_logs(calibrated.rows(200, day=WEEK[-2]), "earlier.parquet")
    assert kinds(calibrated.run("--catch-up", 1, code=3)) == [(str(DAY), "floor")]
    assert len(posts) == 1


@pytest.mark.parametrize("fault", ["status", "slow", "closed", "not a url", "unset"])
def test_a_failed_post_is_a_warning_and_is_tried_again(
    calibrated, server, posts, monkeypatch, fault
):
    calibrated.set(alerts={"floor": 0.8, "webhook_env": "HOOK"})
    monkeypatch.setattr(webhook, "TIMEOUT", timedelta(seconds=0.3))
    working, url = server.routes, f"{server.url}/s3cret"
    server.routes = lambda _: Response(b"", delay=5) if fault == "slow" else error(500, "down")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        closed = f"http://127.0.0.1:{unheard.getsockname()[1]}/s3cret"
        broken = {"closed": closed, "not a url": "s3cret", "unset": ""}
        monkeypatch.setenv("HOOK", broken.get(fault, url))
        result = calibrated.cli("run", "--date", DAY, code=4)
    assert "Warning: The webhook was not told" in result.stderr
    assert "s3cret" not in result.output
    assert not any(b"s3cret" in content for content in calibrated.stored_files().values())
    assert len(list(calibrated.store.glob("runs/*.json"))) == 1
    server.routes = working
    monkeypatch.setenv("HOOK", url)
    monkeypatch.setattr(webhook, "TIMEOUT", timedelta(seconds=10))
    calibrated.run(code=4)
    assert len(posts) == 1


def test_a_month_of_quiet_nights_raises_next_to_nothing_from_end_to_end(calibrated):
    rng, days = np.random.default_rng(0), [DAY - timedelta(back) for back in range(30)]
    calibrated.set(alerts={"floor": 0.7, "max_width": 0.5}, logs__segments=["product"])
    nights = [calibrated.rows(150, bad=rng.binomial(150, 0.2), day=day) for day in days]
    calibrated.write_logs(pl.concat(nights))
    record = judgelib.run(calibrated.config, DAY, catch_up=29)
    assert len(record.days) == 30
    assert len({alert.date for alert in record.alerts}) <= 0.05 * 30
