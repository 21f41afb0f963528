"""The cause in a drop's alert: what of it may leave, and that the alert outlives its search."""

import json
from unittest.mock import Mock

import polars as pl
import pytest

import judgelib
from judgelib.alerts import delivery, explaining
from judgelib.alerts.safe_names import is_name, safe_name
from judgelib.dates import Period
from judgelib.errors import Interrupted
from judgelib.questions.query import Query
from judgelib.questions.search import Search
from judgelib.questions.slices import Slicing
from judgelib.runs.job import DaysJob
from judgelib.stats.causes import Slice
from judgelib.testing import Response
from tests.conftest import DAY, day
from tests.questions.test_why import publish, where, write_day


@pytest.fixture
def posts(project, server):
    """Those of a project in which one question goes wrong on the day."""
    found = []
    server.routes = lambda request: found.append(request.json) or Response(b"{}")
    project.set(alerts={"webhook": f"{server.url}/hook"})
    project.calibrate()
    said = "CASE WHEN plan = 'pro' AND region > 0 THEN 'I have HIV' ELSE 'Hello' END"
    write_day(project, -1, said=said)
    write_day(project, 0, where("said <> 'Hello'", 0.9), said=said)
    return found


def test_a_sentence_is_neither_posted_nor_recorded(project, posts):
    [alert] = project.run("--catch-up", 1, code=4)["alerts"]
    assert (alert["column"], alert["value"]) == ("said", None)
    assert "one value of said, which got worse" in posts[0]["text"]
    assert "HIV" not in str(posts)
    assert not any(b"HIV" in content for content in project.stored_files().values())

    for error in pl.exceptions.PanicException("BAD row"), Interrupted(15):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(explaining, "read_explanation", Mock(side_effect=error))
            result = project.cli("run", "--date", DAY, "--json", code=4)
        assert [a["column"] for a in json.loads(result.stdout)["alerts"]] == [None]
        assert "BAD" not in result.output
    assert [post["alerts"] for post in posts] == [[alert]]


def test_only_a_segment_or_a_name_that_no_judge_was_shown_is_given(project):
    held = {"copy": "BAD", "start": "fi", "user_message": "HIV", "chat": "OK", "topic": "asthma"}
    more = {name: f"'{value}'" for name, value in held.items()} | {"team": "'Front desk'"}
    more |= {"chat": "CASE WHEN region = 0 THEN 'OK' ELSE '我有艾滋病' END", "note": "'My Asthma.'"}
    more |= {"votes": """'{"I have HIV": "up"}'"""}
    project.settings["criteria"]["other"] = {"rubric": "Be kind.", "input": "{{ note }}"}
    project.set(logs__segments=["team"])
    for offset in -1, 0:
        write_day(project, offset, **more)
    publish(project)
    query = Query(project.config, "good", Slicing())
    search = Search(query, query.days(Period.of(DAY))[0])
    assert set(held) < set(search.columns)
    for column, value in held.items():
        assert safe_name(search, Slice(column, value)) == (column, None)
    assert safe_name(search, Slice("votes.I have HIV", "up")) == ("votes", None)
    for part in ("plan", "pro"), ("region", "3"), ("team", "Front desk"):
        assert safe_name(search, Slice(*part)) == part


def test_what_is_plainly_a_name():
    names = "pro", "eu-west-1", "2.10.1", "-1", "gpt-4o-mini-2024-07-18", "en_GB", "org/model:8b"
    texts = "Yes.", "I am", "我有艾滋病", "ฉันป่วย", "ann@example.com", "415-555-2671", "ACC-4155552"
    texts += "is-my-test-result-back", "IsMyTestResultBack", "https://a.b", "12400", "pro\n"
    assert all(map(is_name, names))
    assert not any(map(is_name, texts))


def test_the_alert_of_a_run_killed_in_its_search_is_sent_once_by_the_next(project, posts):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(delivery, "add_causes", Mock(side_effect=SystemExit(137)))
        judgelib.run(project.config, DAY, catch_up=1)
    [path] = project.store.glob("runs/*.json")
    assert (posts, len(alerts := json.loads(path.read_text())["alerts"])) == ([], 1)
    write_day(project, 1)
    project.run(day=day(1))
    assert [post["alerts"] for post in posts] == [alerts]
    project.run(code=4)
    assert len(posts) == 1
    assert not list(project.store.glob("alerts/unsent/*"))


def test_a_run_stopped_by_a_signal_posts_without_a_search(project, posts, monkeypatch):
    monkeypatch.setattr(DaysJob, "_correct_other_days", Mock(side_effect=Interrupted(15)))
    [alert] = project.run("--catch-up", 1, code=3)["alerts"]
    assert (alert["kind"], alert["column"]) == ("drop", None)
    assert [post["alerts"] for post in posts] == [[alert]]
