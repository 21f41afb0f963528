"""The server behind nginx with TLS, where a run outlasts the proxy's timeout."""

import threading

import httpx2
import pytest

from tests.deploy.proxy import tls_proxy
from tests.labels.bench import lenient_judge
from tests.web.browser import expect, log_in
from tests.web.site import KEY, REPORT, RUN, serving

pytestmark = pytest.mark.browser


def test_a_run_outlasts_the_proxy_and_no_call_is_made_twice(bench, server, new_page, tmp_path):
    bench.label(range(12), "dev")
    released, page = threading.Event(), new_page(ignore_https_errors=True)
    server.judge = lambda request: released.wait(60) and lenient_judge(request)
    with (
        serving(bench.config) as direct,
        tls_proxy(tmp_path / "nginx", direct) as (url, trust),
        httpx2.Client(base_url=url, verify=trust, trust_env=False, timeout=60) as program,
    ):
        log_in(page, url)
        assert page.url.startswith(f"{url}/label")
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        page.get_by_role("link", name="Alignment").click()
        page.get_by_role("button", name="Run on dev").click()
        expect(page.locator("#run")).to_contain_text("0 of 12 judged")

        program.headers["X-API-Key"] = KEY
        assert program.post(RUN).status_code == 504
        expect(page.locator("#run")).to_contain_text("0 of 12 judged")
        released.set()
        expect(page.locator(".tiles")).to_contain_text("12 of 12")
        expect(page.locator("#problem")).to_be_hidden()
        assert program.post(RUN).json()["judged"] == 12
        assert program.get(REPORT).json()["per_schema"]["correct"]["n"] == 12
        page.close()
    assert server.calls == 12
