import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from types import SimpleNamespace

import httpx2
import pytest

from judgelib.alignment.history import History
from judgelib.engine import worker
from judgelib.errors import InputError
from judgelib.labels.records import Sighting
from judgelib.store.bucket import Bucket
from judgelib.store.leases import held_names
from judgelib.testing import Response, error, verdict
from judgelib.web import access
from judgelib.web.alignment import runs as alignment_runs
from judgelib.web.app import MAX_BODY_BYTES
from judgelib.web.server import listen
from tests.labels.bench import DAY, NAME, STRICTER, lenient_judge, trace
from tests.web.site import KEY, MARKUP, REPORT, RUN, Labeller, serving

RUNS = f"{RUN}s"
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


def hold_replies(server):
    """The judge answers nothing until the event that this returns is set."""
    released = threading.Event()
    server.judge = lambda request: released.wait(60) and lenient_judge(request)
    return released


def wait_for(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_request_that_was_cut_off_is_joined_by_its_repeat(api, server):
    released, edit = hold_replies(server), {"rubrics": {NAME: STRICTER}}
    with pytest.raises(httpx2.ReadTimeout):
        api.post(RUN, json=edit, timeout=httpx2.Timeout(30, read=0.2))
    wait_for(lambda: server.calls)
    started = api.post(RUNS, json=edit)
    assert (started.status_code, started.json()["state"]) == (202, "running")
    assert api.post(RUNS).status_code == 409
    assert api.get(RUNS).json()[-1]["id"] == started.json()["id"]
    released.set()
    assert api.post(RUN, json=edit, timeout=60).json()["judged"] == server.calls == 60
    run = api.get(f"{RUNS}/{started.json()['id']}").json()
    assert (run["state"], run["done"], run["total"], run["result"]["calls"]) == ("done", 60, 60, 60)


def test_a_rerun_waits_for_the_replies_to_a_cancelled_run(api, server, monkeypatch):
    dispatch, has_stopped = worker.Worker._dispatch, threading.Event()

    async def dispatch_and_tell(self):
        await dispatch(self)
        has_stopped.set()

    monkeypatch.setattr(worker.Worker, "_dispatch", dispatch_and_tell)
    monkeypatch.setattr(worker, "GRACE_SECONDS", 0)
    released, id_ = hold_replies(server), api.post(RUNS).json()["id"]
    wait_for(lambda: server.calls)
    assert api.post(f"{RUNS}/{id_}/cancel").json()["state"] == "cancelled"
    assert has_stopped.wait(60)
    rerun = api.post(RUNS).json()
    assert (rerun["state"], rerun["is_waiting"], rerun["annotator"]) == ("running", True, None)
    assert api.post(f"{RUNS}/{rerun['id']}/cancel").json()["state"] == "cancelled"
    released.set()
    wait_for(lambda: api.get(f"{RUNS}/{id_}").json()["done"])
    assert api.get(REPORT).json()["prompt_versions"] == []
    assert api.post(RUN, timeout=60).json()["calls"] < server.calls == 60


def test_a_cancel_is_too_late_once_the_version_is_being_stored(api, monkeypatch):
    add, states = History.add, []

    def cancel_and_add(*arguments):
        states.append(api.post(f"{RUNS}/{api.get(RUNS).json()[0]['id']}/cancel").json()["state"])
        return add(*arguments)

    monkeypatch.setattr(History, "add", cancel_and_add)
    assert api.post(RUN, json={"max_per_schema": 1}, timeout=60).json()["judged"] == 1
    assert states == ["running"]


def test_the_server_ends_while_a_request_waits_for_a_hung_judge(bench, server, monkeypatch):
    monkeypatch.setattr(alignment_runs, "CLOSING_SECONDS", 0.1)
    server.judge = lambda _: Response(b"", delay=3600)
    bench.label(range(3), "dev")
    with ThreadPoolExecutor() as pool, serving(bench.config) as url:
        options = {"headers": {"X-API-Key": KEY}, "trust_env": False, "timeout": 60}
        answer = pool.submit(httpx2.post, url + RUN, **options)
        wait_for(lambda: server.calls)
    assert (answer.result().status_code, "cancelled" in answer.result().text) == (503, True)
    wait_for(lambda: not held_names(bench.store))


def test_verdicts_and_votes_are_shown_only_once_that_is_recorded(bench, url, monkeypatch):
    def refuse(*_):
        raise InputError("Permission denied.")

    formats = {"annotator 2": "html", "annotator 3": "json"}
    for name, form in formats.items():
        with Labeller(url, name) as browser:
            browser.post(RUN, timeout=60)
            with monkeypatch.context() as read_only:
                read_only.setattr(Bucket, "put", refuse)
                text = browser.get(REPORT, params={"format": form}).text
            assert ("Permission denied." in text, "t0006" in text) == (True, False)
            assert ("on 60 of 60 dev items" in text) == (form == "html")
            assert "t0006" in browser.get(REPORT, params={"format": form}).text
    labels = bench.label_store()
    for name, (id_, is_shown) in product(formats, [("t0006", True), ("t0002", False)]):
        assert labels.seen.by(name, Sighting(id_, DAY)) == is_shown
        assert labels.votes(NAME).was_shown(name, id_) == is_shown


def test_an_error_names_the_config_file_and_leads_back_to_its_own_page(bench):
    with serving(bench.config) as url, Labeller(url, "a") as browser:
        assert f"sample {bench.path} --for dev" in browser.post(RUN).json()["error"]
        assert f"sample {bench.path} --for dev" in browser.get(RUNS).json()[0]["error"]
        page = browser.get(REPORT, params={"format": "pdf"}, headers={"Accept": "text/html"}).text
    assert "In the address, <code>format</code> should be" in page
    assert "Back to alignment" in page


def test_no_route_with_data_answers_without_the_key(url, server):
    paths = REPORT, f"{REPORT}/trace", RUNS, "/label", "/report"
    with httpx2.Client(base_url=url, trust_env=False) as client:
        answers = [client.post("/login", json={"key": "wrong", "annotator": "a"})]
        for headers in {}, {"X-API-Key": ""}, {"X-API-Key": "é".encode()}:
            client.headers = headers
            answers += [client.get(path) for path in paths]
            answers += [client.post(p, json={"criterion": NAME}) for p in (RUN, RUNS, *ACTIONS)]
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
        "no such run": api.post(f"{RUNS}/x/cancel"),
        "'v_0' does not name": api.post(RUNS, json={"made_from": "v_0"}),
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
        assert browser.look() == MARKUP
        browser.post(RUN, json={"rubrics": {NAME: MARKUP}}).raise_for_status()
        answer = browser.get(REPORT, params={"format": "html"})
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


def test_a_login_expires_on_the_server_whatever_the_browser_keeps(url, monkeypatch):
    with Labeller(url, "a") as browser:
        cookie = {"Cookie": "; ".join(map("=".join, browser.cookies.items()))}
    assert httpx2.get(url + REPORT, headers=cookie, trust_env=False).status_code == 200
    later = time.time() + access.SESSION_SECONDS
    monkeypatch.setattr(access, "time", SimpleNamespace(time=lambda: later))
    assert httpx2.get(url + REPORT, headers=cookie, trust_env=False).status_code == 401
