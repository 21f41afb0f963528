"""What every page must pass. Set JUDGELIB_SCREENSHOTS to a folder to keep a picture of each."""

import os
from pathlib import Path

import pytest

from tests.web.site import KEY

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)  # for a busy machine

AXE = Path(__file__).parents[2] / ".tools/node_modules/axe-core/axe.min.js"
_WCAG_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
_AUDIT = """async (runOnly) => (await axe.run({runOnly, resultTypes: ["violations"]})).violations
  .flatMap((rule) => rule.nodes.map((node) => `${node.target}: ${node.failureSummary}`))"""


def check_page(page, name):
    """It meets WCAG AA in both themes, and does not scroll sideways. This takes about a second."""
    if not AXE.exists():
        pytest.skip("axe-core is missing: run .ci/install-servers")
    page.evaluate(AXE.read_text())
    for scheme, width, rules in ("dark", 320, ["color-contrast"]), ("light", 1280, _WCAG_AA):
        _show(page, scheme, width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(_AUDIT, rules) == []
    if folder := os.environ.get("JUDGELIB_SCREENSHOTS"):
        for scheme, width in ("dark", 320), ("light", 320), ("dark", 1280), ("light", 1280):
            _show(page, scheme, width)
            page.screenshot(path=f"{folder}/{name}-{scheme}-{width}.png", full_page=True)


def log_in(page, url, name="annotator 1"):
    page.goto(url)
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Admin key").fill(KEY)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def _show(page, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
