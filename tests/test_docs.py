import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from docs.generate import PAGES
from judgelib.cli import main
from tests.conftest import fill_in

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_the_references_match_the_code(page):
    assert (ROOT / "docs" / page).read_text() == PAGES[page](), "run `make docs`"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_of_a_users_test_passes(project, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(project.folder)
    project.write_logs(20)
    names = {}
    exec(*blocks("docs/testing.md", "python"), names)
    names["test_the_nightly_job"](tmp_path_factory.mktemp("store"))


@pytest.fixture
def newcomer(project, monkeypatch):
    """Only logs, of which four rows in five are good."""
    monkeypatch.chdir(project.folder)
    project.path.unlink()
    project.write_logs(500)
    return project


def assert_corrected(project):
    row = project.overall(criterion="quality")
    assert row["status"] == "ok"
    assert row["ci_low"] < 0.8 < row["ci_high"] < row["ci_low"] + 0.15


def follow(text, server):
    """Run the commands in some text, and do a person's part between them. Returns their output."""
    output = ""
    for line in re.findall(r"^ *judgelib (.*)", text, re.MULTILINE):
        arguments = shlex.split(line, comments=True)
        if arguments[0] == "init":
            arguments += ["--base-url", server.url]
        elif arguments[:2] == ["labels", "import"]:
            fill_in(arguments[3])
        elif arguments[0] == "calibrate":
            config = Path(arguments[1])
            config.write_text(config.read_text().replace("was asked.", "was asked, politely."))
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == (4 if "--uncalibrated" in line else 0), result.output
        output += result.stdout
    return output


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_a_pages_commands_reach_a_corrected_rate(newcomer, server, page):
    follow("".join(blocks(page, "sh")), server)
    assert_corrected(newcomer)
    assert len({request.body for request in server.requests}) == server.calls


def test_so_do_the_steps_that_init_prints(newcomer, server):
    follow(follow("judgelib init logs/ --model simulated-judge", server), server)
    assert_corrected(newcomer)


def test_so_does_the_tutorials_python(newcomer, server):
    follow("judgelib init logs/ --model simulated-judge", server)
    exec(*blocks("docs/tutorial.md", "python"), {"input": lambda _: fill_in("sheet.csv")})
    assert_corrected(newcomer)
