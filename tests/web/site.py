"""A running server on loopback, and a client that behaves as the pages do."""

import html
import re
import threading
from contextlib import contextmanager

import httpx2

from judgelib.web.app import create_app
from judgelib.web.server import address, listen, make_server
from tests.labels.bench import NAME

KEY = "a key for tests"
REPORT, RUN = "/admin/judge-alignment", "/admin/api/judge-alignment/run"
MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)> {{ 7*7 }}"
_LOADING = "will show by itself"


@contextmanager
def serving(config, port=0):
    with listen("127.0.0.1", port) as listener:
        url, server = address(listener), make_server(create_app(config, KEY))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


class Labeller(httpx2.Client):
    def __init__(self, url, name, queue="new", criterion=NAME):
        super().__init__(base_url=url, trust_env=False, timeout=30)
        self.name, self.task, self.keys = name, {"criterion": criterion, "queue": queue}, {}

    def __enter__(self):
        super().__enter__()
        self.post("/login", json={"key": KEY, "annotator": self.name}).raise_for_status()
        self.headers["X-CSRF-Token"] = re.search(
            r'"csrf" content="(.+?)"', self.get("/login").text
        )[1]
        return self

    def look(self, **query):
        """The id of the item that the page shows, if any."""
        self.page = _LOADING
        while _LOADING in self.page:
            self.page = self.get("/label", params=self.task | query).raise_for_status().text
        found = re.search(r'data-trace="(.*?)">Trace <code id="item">(.*?)</code>', self.page)
        if not found:
            return None
        key, id_ = map(html.unescape, found.groups())
        self.keys[id_] = key
        return id_

    def do(self, action, id="", **values):
        body, answer = self.task | {"id": self.keys.get(id, id)} | values, {"working": True}
        while answer.get("working"):
            answer = self.post(f"/label/{action}", json=body).raise_for_status().json()
        return answer

    def read(self, action, **values):
        """The words that an action puts on the page."""
        return " ".join(re.sub("<.*?>", "", self.do(action, **values)["html"]).split())
