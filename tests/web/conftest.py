import shutil
from urllib.parse import urlsplit

import pytest

from tests.labels.bench import Bench, lenient_judge


@pytest.fixture
def bench(tmp_path, server):
    server.judge = lenient_judge
    return Bench(tmp_path / "bench", server.url)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        # No name resolves, so the browser reaches nothing but loopback.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield driver.chromium.launch(executable_path=chromium, args=[rules])


@pytest.fixture
def new_page(browser):
    """Opens one more person's browser. A script's error, or an outside request, fails the test."""
    faults, contexts = [], []

    def is_outside(request):
        return urlsplit(request.url).hostname not in (None, "127.0.0.1")

    def open_page(**options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Security" in line.text and faults.append(line.text))
        page.on("request", lambda request: is_outside(request) and faults.append(request.url))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()
