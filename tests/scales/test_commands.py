"""A scale, classes and a pass rate with n/a, through the commands. The judge is simulated."""

import re
import shutil
from copy import copy, deepcopy

import numpy as np
import polars as pl
import pytest

import judgelib
from judgelib.dates import Period
from judgelib.report.deferred_sections import rates_per
from judgelib.report.links import FailureLinks
from judgelib.testing import Simulator, verdict
from tests.conftest import DAY, Project, day
from tests.report.reader import Reader
from tests.web.site import REPORT, Labeller, serving

LABELS = {
    "tone": ["1", "2", "3", "4", "5"],
    "topic": ["billing", "bug", "other"],
    "cited": ["pass", "fail", "n/a"],
}
SHARES = {"tone": [0.1, 0.1, 0.2, 0.3, 0.3], "topic": [0.6, 0.35, 0.05], "cited": [0.4, 0.1, 0.5]}
MISTAKES = {"tone": {"5": "4"}, "topic": {"bug": "billing"}, "cited": {"fail": "n/a"}}


def judge(request, *, has_moved=False):
    """Errs on every tenth row or, if told to be harsh, on every other. Once moved, on all."""
    name, label, number = re.search(r"(\w+)=(\S+) \S+-(\d+)", request.trace).groups()
    errs = has_moved or int(number) % (2 if b"harsh" in request.body else 10) == 0
    return verdict(MISTAKES[name].get(label, label) if errs else label)


def write_day(project, offset, rows, **shares):
    rng = np.random.default_rng(offset + 1)
    truth = {n: rng.choice(LABELS[n], rows, p=p) for n, p in (SHARES | shares).items()}
    project.write_logs(
        project.rows(rows, day=day(offset)).with_columns(**truth), f"{offset}.parquet"
    )


def label(project, name, purpose, size):
    """Draw rows, and give them generated labels."""
    sheet = project.folder / f"{name}-{purpose}.csv"
    judgelib.sample_audit(project.config, DAY, sheet, criterion=name, size=size, purpose=purpose)
    pl.read_csv(sheet).with_columns(label=pl.col("trace").str.extract(r"=(\S+)")).write_csv(sheet)
    judgelib.import_labels(project.config, sheet)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    with Simulator(judge, keep_requests=False) as server:
        project = Project(tmp_path_factory.mktemp("scales"), server.url)
        criteria = {
            name: {"rubric": name, "input": f"{name}={{{{ {name} }}}} {{{{ id }}}}", "labels": own}
            for name, own in LABELS.items()
        }
        criteria["cited"]["not_applicable"] = ["n/a"]
        project.set(criteria=criteria, logs__segments=["product"], alerts={})
        write_day(project, 0, 400)
        project.server = server
        project.uncalibrated = project.cli("run", "--date", DAY, "--uncalibrated", code=4).stdout
        for name in LABELS:
            label(project, name, "test", 120)
        project.output = project.cli(
            "run", "--date", DAY, "--prometheus", project.folder / "p"
        ).stdout
        yield project


@pytest.fixture
def own(published, tmp_path):
    """A copy with a store of its own."""
    project = copy(published)
    project.settings, project.path = deepcopy(published.settings), published.folder / "own.yaml"
    project.store = shutil.copytree(published.store, tmp_path / "store")
    project.set(store=str(project.store))
    yield project
    published.server.judge = judge


def only(project, name):
    project.set(criteria={name: project.settings["criteria"][name]})


def overall(project, name, measure, label="all"):
    table = judgelib.read_metrics(project.config, DAY, DAY, table="classes")
    rows = table.filter(criterion=name, dimension="overall", measure=measure, label=label)
    return rows.row(0, named=True)


def test_run_explain_and_prometheus_give_the_published_mean_and_shares(published):
    mean, bugs = overall(published, "tone", "mean"), overall(published, "topic", "share", "bug")
    assert re.search(rf"mean +{mean['raw']:.3f} +{mean['estimate']:.3f}", published.output)
    assert re.search(rf"share of bug +{bugs['raw']:.3f} +- ", published.uncalibrated)
    explained = published.cli("explain", "--date", DAY, "--criterion", "tone").stdout
    assert re.search(rf"Mean +{mean['estimate']:.3f}", explained)
    assert not re.search(r"passed|tp \d", explained)
    gauges = (published.folder / "p").read_text()
    assert f'share_estimate{{criterion="topic",label="bug"}} {bugs["estimate"]}' in gauges
    assert f'mean_estimate{{criterion="tone"}} {mean["estimate"]}' in gauges
    assert re.findall(r'judgelib_estimate{criterion="(\w+)"', gauges) == ["cited"]


def test_a_draw_reaches_a_rare_verdict(published):
    others = pl.read_csv(published.folder / "topic-test.csv")["label"].eq("other").sum()
    assert others > 2 * 120 * overall(published, "topic", "share", "other")["raw"]


def test_the_report_has_a_rate_only_where_labels_pass_and_counts_no_na_as_a_fail(published):
    page = judgelib.write_report(published.config, published.folder / "report.html").read_text()
    parts = {part.split("<h2>")[1].split()[0]: part for part in page.split("<article")[1:]}
    assert [name for name in parts if re.search("pass rate|TPR", parts[name])] == ["cited"]
    assert f"<b>{overall(published, 'tone', 'mean')['estimate']:.2f}</b>" in parts["tone"]
    assert f"<b>{overall(published, 'topic', 'share', 'bug')['estimate']:.1%}</b>" in parts["topic"]
    fails = published.verdicts(criterion="cited")["label"].eq("fail").sum()
    assert f"the {fails} rows that it failed" in parts["cited"]
    weeks = rates_per(FailureLinks(published.config, "topic"), Period.of(DAY), "week")
    assert f"<td>{overall(published, 'topic', 'share', 'bug')['estimate']:.1%}<br>" in weeks


def test_calibrate_gives_a_scale_its_confusion_and_advice_on_a_named_share(own):
    only(own, "tone")
    output = own.cli("calibrate").stdout
    assert not re.search("TPR|pass", output)
    assert "human \\ judge" in output
    assert "the share labelled 4 or 5" in output


def test_align_and_the_pages_speak_of_grades_and_not_of_passes(own):
    only(own, "tone")
    own.set(criteria__tone__rubric="harsh")
    label(own, "tone", "dev", 30)
    output = own.cli("align").stdout
    assert "graded too low" in output
    with serving(own.config) as url, Labeller(url, "a", criterion="tone") as labeller:
        page = labeller.get(REPORT, params={"format": "html"}).raise_for_status().text
        labeller.look()
    assert not re.search(r"TPR|\b(pass|fail)", output + page + labeller.page)


@pytest.mark.parametrize(("name", "to"), [("topic", "billing"), ("cited", "n/a")])
def test_drift_finds_a_judge_that_moves_between_labels(own, name, to):
    only(own, name)
    own.server.judge = lambda request: judge(request, has_moved=True)
    [check] = judgelib.check_drift(own.config).criteria
    assert check.has_moved
    assert f"{check.test.flips} to {to!r}" in check.finding


@pytest.mark.parametrize("name", ["tone", "cited"])
def test_a_shadow_shows_the_moves_between_labels_and_no_flip_to_fail(own, name):
    only(own, name)
    own.set(**{f"criteria__{name}__rubric": "harsh"})
    judgelib.calibrate(own.config)
    record = judgelib.backfill(own.config, DAY, DAY, shadow=True)
    [found] = judgelib.compare_shadow(own.config, record)
    [(old, new)] = MISTAKES[name].items()
    assert (found.rows, found.to_fail, list(found.moves), list(found.moves[old])) == (
        400,
        0,
        [old],
        [new],
    )
    shift = found.mean or found.corrected
    assert shift.ci_low <= 0 <= shift.ci_high


def test_more_rows_that_do_not_apply_are_no_drop_though_the_judge_fails_some(own, monkeypatch):
    only(own, "cited")
    monkeypatch.setitem(MISTAKES, "cited", {"n/a": "fail"})
    own.set(criteria__cited__rubric="harsh")
    judgelib.calibrate(own.config)
    before = own.run()["days"][0]
    write_day(own, 1, 400, cited=[0.2, 0.05, 0.75])
    after = own.run(day=day(1))
    assert after["days"][0]["raw_rate"] < before["raw_rate"] - 0.15
    assert after["alerts"] == []


def test_a_fall_in_the_mean_alerts_and_so_does_a_wide_share(own):
    only(own, "tone")
    own.set(alerts__max_width=0.01)
    write_day(own, 1, 200, tone=[0.4, 0.3, 0.1, 0.1, 0.1])
    alerts = {a["kind"]: a["message"] for a in own.run(day=day(1), code=4)["alerts"]}
    assert re.match(r"The mean fell against the week before: overall -1\.\d\d", alerts["drop"])
    assert re.match(r"The interval for '\d'", alerts["width"])
    assert (reader := Reader(own)).alerts() == [["drop", "width"], []]
    assert f'href="/failures?criterion=tone&amp;date={day(1)}">See that day' in reader.page


def test_a_day_with_no_rows_is_published_with_no_figures(own):
    only(own, "cited")
    [found] = own.run("--allow-empty", day=day(5), code=4)["days"]
    assert (found["action"], found["classes"]["shares"]["pass"]["status"]) == (
        "published",
        "no_data",
    )
