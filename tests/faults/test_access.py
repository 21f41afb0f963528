"""Logins, webhooks, table definitions and dates, as the outside meets them."""

import json
import os
import re
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import httpx2
import polars as pl
import pytest
from click.testing import CliRunner

from judgelib.cli import main
from judgelib.testing import Response, completion

KEY = "a key for tests"
READS = ["/label", "/report", "/admin/judge-alignment", "/admin/api/judge-alignment/runs"]
WRITES = ["/admin/api/judge-alignment/run", "/logout"]
WRITES += [f"/label/{action}" for action in ("save", "skip", "undo", "revisit", "verdict")]
NOT_ONE_DAY = ["2027-W01", "2027W01", "2027-01", "2027", "202701", "2027010112", "86400"]
TEAMS = "/powerautomate/automations/direct/workflows/1f/triggers/manual/paths/invoke?sig=s3cret"
GOOGLE_CHAT = "/v1/spaces/AAA/messages?key=s3cret"


@contextmanager
def serving(project):
    with project.spawn("serve", "--port", 0, env=os.environ | {"JUDGELIB_ADMIN_KEY": KEY}) as child:
        try:
            yield child.stdout.readline().split()[-1]
        finally:
            child.terminate()


def ask(method, url, headers, **options):
    return httpx2.request(method, url, headers=headers, trust_env=False, timeout=60, **options)


def log_in(url, headers=None):
    """The headers that a logged-in page sends."""
    answer = ask("POST", f"{url}/login", headers, json={"key": KEY, "annotator": "a1"})
    cookie = {"Cookie": answer.headers["set-cookie"].partition(";")[0]}
    token = re.search(r'"csrf" content="(.+?)"', ask("GET", f"{url}/label", cookie).text)[1]
    return cookie | {"X-CSRF-Token": token}


def statuses(url, headers):
    answers = [ask("GET", url + path, headers) for path in READS]
    answers += [ask("POST", url + path, headers, json={"criterion": "good"}) for path in WRITES]
    return {answer.status_code for answer in answers}


def test_a_cookie_is_dead_after_log_out_and_stays_dead_after_a_restart(project, server):
    project.write_logs(5)
    with serving(project) as url:
        left, staying, replaced = log_in(url), log_in(url), log_in(url)
        assert ask("POST", f"{url}/logout", left).status_code == 200
        log_in(url, replaced)
        assert statuses(url, left) == statuses(url, replaced) == {401}
        assert ask("GET", f"{url}/label", staying).status_code == 200
    with serving(project) as url:
        assert statuses(url, left) == {401}
    assert server.calls == 0


@pytest.mark.parametrize("day", NOT_ONE_DAY)
def test_every_command_refuses_what_is_not_one_day(project, day):
    commands = [(name, "--date", day) for name in ("run", "nightly", "plan", "explain")]
    commands += [("labels sample", "--date", day), ("report", "--to", day)]
    commands += [("backfill", "--from", day, "--to", project.day)]
    commands += [("backfill", "--from", project.day, "--to", day)]
    for command in commands:
        assert f"'{day}' is not a date" in project.cli(*command, code=2).output


def test_the_report_route_takes_the_days_that_the_commands_take(calibrated):
    calibrated.write_logs(50)
    calibrated.run(day="2027/1/1")
    with serving(calibrated) as url:

        def status(**query):
            return ask("GET", f"{url}/report", {"X-API-Key": KEY}, params=query).status_code

        assert {status(**{end: day}) for end in ("first", "last") for day in NOT_ONE_DAY} == {400}
        assert status(first="20270101", last="2027-01-01") == 200


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "duckdb"])
def test_a_definition_names_the_table_that_its_load_fills(dialect):
    sql = CliRunner().invoke(main, ["schema", "--dialect", dialect]).stdout
    page = (Path(__file__).parents[2] / "docs/warehouse.md").read_text()
    section = page.partition(f"--dialect {dialect}")[2].partition("\n### ")[0]
    loaded = set(re.findall(r"(?:OVERWRITE|INTO|DELETE FROM) ([\w.]+)", section))
    assert loaded == {re.search(r"EXISTS (\S+)", sql)[1]}


def teams(body):
    """What a simulated Teams workflow shows."""
    assert body["type"] == "message"
    [card] = body["attachments"]
    assert card["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert len(json.dumps(card)) < 28_000
    return "\n".join(run["text"] for block in card["content"]["body"] for run in block["inlines"])


def google_chat(body):
    assert body.keys() == {"text"}
    return body["text"]


def slack(body):
    assert body.keys() == {"text", "run_id", "alerts"}
    return body["text"]


def receive(project, server, path, **alerts):
    posts = []
    server.routes = lambda request: posts.append(request.json) or Response(b"{}")
    project.set(alerts={"webhook": server.url + path} | alerts)
    return posts


@pytest.mark.parametrize(
    ("path", "format_", "shown_by"),
    [
        ("/services/T0/B0/s3cret", "auto", slack),
        (TEAMS, "auto", teams),
        ("/workflows/1f/triggers/manual/paths/invoke", "auto", teams),
        (GOOGLE_CHAT, "auto", google_chat),
        ("/proxy", "teams", teams),
        ("/proxy", "google-chat", google_chat),
        (TEAMS, "json", slack),
    ],
)
def test_each_receiver_gets_what_it_takes_once_and_segments_stay_text(
    calibrated, server, path, format_, shown_by
):
    posts = receive(calibrated, server, path, webhook_format=format_)
    calibrated.set(logs__segments=["product"])
    name = "<users/all> <!here> @all [a](b) https://a.example"
    days = [calibrated.rows(200, bad=20, day=calibrated.day - timedelta(1))]
    days.append(calibrated.rows(200, bad=120))
    calibrated.write_logs(pl.concat(days).with_columns(product=pl.lit(name)))
    for _ in range(2):
        record = calibrated.run("--catch-up", 1, code=4)
    assert name in record["alerts"][0]["message"]
    [shown] = map(shown_by, posts)
    assert "2027-01-01 good (drop): The rate fell" in shown
    assert "users/all" in shown
    assert [x for x in ("<", "@all", "](", "://", "a.example") if x in shown] == []


def test_many_alerts_reach_teams_in_parts_that_it_can_take(project, server):
    project.settings["criteria"] = {
        f"criterion_{n}_{'x' * 30}": {"rubric": "Pass a good answer.", "input": "{{ text }}"}
        for n in range(8)
    }
    posts = receive(project, server, TEAMS)
    server.judge = lambda _: completion("No verdict here.")
    days = [project.rows(1, day=project.day - timedelta(back)) for back in range(9)]
    project.write_logs(pl.concat(days))
    alerts = project.run("--catch-up", 8, "--uncalibrated", code=4)["alerts"]
    assert len(posts) > 1
    assert sum(len(teams(post).splitlines()) for post in posts) == len(alerts)
