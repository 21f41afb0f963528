import json
import time
from types import SimpleNamespace

import httpx2
import pytest

from judgelib.errors import InputError
from judgelib.testing import error, verdict
from judgelib.web import access
from judgelib.web.app import MAX_BODY_BYTES
from judgelib.web.server import listen
from tests.labels.bench import NAME, STRICTER, trace
from tests.web.site import KEY, MARKUP, REPORT, RUN, Labeller, serving

ACTIONS = [f"/label/{action}" for action in ("save", "skip", "undo", "revisit", "verdict")]


@pytest.fixture
def url(bench):
    bench.label(range(60), "dev")
    with serving(bench.config) as url:
        yield url


@pytest.fixture
def api(url):
    with httpx2.Client(base_url=url, headers={"X-API-Key": KEY}, trust_env=False) as client:
        yield client


def test_a_run_and_its_report_have_the_names_that_potato_has(api):
    assert api.get(REPORT).json()["per_schema"][NAME]["kappa"] is None
    first = api.post(RUN).json()
    assert (first["judged"], first["failed"]) == (60, 0)
    second = api.post(RUN, json={"rubrics": {NAME: STRICTER}, "max_per_schema": 30}).json()
    report = api.get(REPORT, params={"prompt_version": first["prompt_version"]}).json()
    assert [v["prompt_version"] for v in report["prompt_versions"]] == [
        report["prompt_version"],
        second["prompt_version"],
    ]
    result = report["per_schema"][NAME]
    names = "kappa", "interpretation", "agreement_rate", "n", "tpr", "tnr"
    assert [result[name] for name in names] == [0.5, "moderate", 0.8, 60, 0.95, 0.5]
    assert result["disagreements"][0].items() >= {
        ("instance_id", "t0000"), ("human_label", "fail"), ("judge_label", "pass"),
        ("judge_confidence", 0.9), ("reasoning", "Reasoning about 0."),
    }  # fmt: skip
    assert api.post(RUN).json()["calls"] == 0
    assert api.get(f"{REPORT}/chart.png").content.startswith(b"\x89PNG")


@pytest.mark.parametrize("headers", [{}, {"X-API-Key": ""}, {"X-API-Key": "é".encode()}])
def test_no_route_with_data_answers_without_the_key(url, server, headers):
    with httpx2.Client(base_url=url, headers=headers, trust_env=False) as client:
        answers = [client.get(path) for path in (REPORT, f"{REPORT}/chart.png", "/label")]
        answers += [client.post(path, json={"criterion": NAME}) for path in (RUN, *ACTIONS)]
        answers.append(client.post("/login", json={"key": "wrong", "annotator": "a"}))
    assert {answer.status_code for answer in answers} == {401}
    assert server.calls == 0


def test_a_login_changes_nothing_without_its_pages_token(url):
    with Labeller(url, "a") as browser:
        token = browser.headers.pop("X-CSRF-Token")
        assert browser.get(REPORT).status_code == 200
        assert {browser.post(path).status_code for path in (RUN, "/logout", *ACTIONS)} == {403}
        browser.post("/logout", headers={"X-CSRF-Token": token})
        assert browser.get(REPORT).status_code == 401


def test_a_large_body_is_refused_even_if_it_hides_its_length(api):
    body = b" " * (MAX_BODY_BYTES + 1)
    assert api.post(RUN, content=body).status_code == 413
    assert api.post("/login", content=iter([body])).status_code == 413


def test_bad_requests_are_told_their_cause(api):
    answers = {
        "unknown field `rubric`": api.post(RUN, json={"rubric": "x"}),
        "JSON is malformed": api.post(RUN, content=b"{x"),
        "no criterion 'tone'": api.post(RUN, json={"rubrics": {"tone": "x"}}),
        "format": api.get(REPORT, params={"format": "pdf"}),
        "does not name one version": api.get(REPORT, params={"prompt_version": "../v"}),
        "no queue": api.get("/label", params={"queue": "a_1"}),
        "no item": api.post(ACTIONS[0], json={"criterion": NAME, "id": "x", "label": "pass"}),
        "no label": api.post(ACTIONS[0], json={"criterion": NAME, "id": "t0001", "label": "x"}),
    }
    for cause, answer in answers.items():
        assert answer.status_code in (400, 404)
        assert cause in answer.json()["error"]


def test_a_spent_quota_is_reported_and_the_server_goes_on(api, server):
    server.judge = lambda _: error(429, "insufficient_quota")
    assert api.post(RUN, timeout=60).status_code == 503
    assert api.get(REPORT).json()["prompt_versions"] == []


def test_markup_and_template_syntax_stay_text(bench, server):
    bench.write_logs([trace(1) | {"id": MARKUP, "question": MARKUP}])
    server.judge = lambda _: verdict("fail", MARKUP)
    bench.load(f"id,label,split,note\n{MARKUP},pass,dev,{MARKUP}\n")
    with serving(bench.config) as url, Labeller(url, MARKUP[:60], "second") as browser:
        browser.post(RUN, json={"rubrics": {NAME: MARKUP}}).raise_for_status()
        answer = browser.get(REPORT, params={"format": "html"})
        assert browser.look() == MARKUP
    assert MARKUP in server.requests[0].json["messages"][0]["content"]
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    for page in answer.text, browser.page:
        assert "{{ 7*7 }}" in page
        assert not any(text in page for text in ("<script>", "<img src=x", "http://", "https://"))


def test_a_port_in_use_is_named():
    with listen("127.0.0.1", 0) as taken, pytest.raises(InputError, match="another --port"):
        listen(*taken.getsockname())


def test_serve_prints_a_generated_key_and_answers_as_align_does(project, monkeypatch):
    monkeypatch.delenv("JUDGELIB_ADMIN_KEY", raising=False)
    project.cli("labels import", project.write_labels(split="dev"))
    printed = json.loads(project.cli("align", "--json").stdout)
    with project.spawn("serve", "--port", 0) as process:
        try:
            url, key = (process.stdout.readline().split()[-1] for _ in range(2))
            assert url.startswith("http://127.0.0.1:")
            answer = httpx2.get(url + REPORT, headers={"X-API-Key": key}, trust_env=False)
        finally:
            process.terminate()
    assert (answer.json(), process.returncode) == (printed, 0)


def test_the_report_is_served_only_with_the_key(calibrated):
    calibrated.write_logs(500)
    calibrated.run()
    with serving(calibrated.config) as url, httpx2.Client(base_url=url, trust_env=False) as client:
        assert client.get("/report").status_code == 401
        page = client.get("/report", headers={"X-API-Key": KEY})
    assert "85.0%" in page.text


def test_a_login_expires_on_the_server_whatever_the_browser_keeps(url, monkeypatch):
    with Labeller(url, "a") as browser:
        cookie = {"Cookie": "; ".join(map("=".join, browser.cookies.items()))}
    assert httpx2.get(url + REPORT, headers=cookie, trust_env=False).status_code == 200
    later = time.time() + access.SESSION_SECONDS
    monkeypatch.setattr(access, "time", SimpleNamespace(time=lambda: later))
    assert httpx2.get(url + REPORT, headers=cookie, trust_env=False).status_code == 401
