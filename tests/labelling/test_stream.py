from concurrent.futures import wait
from itertools import islice

import polars as pl
import pytest

import judgelib
from benchmarks.statistics import stream as simulation
from judgelib.labelling.drawing import sightings as sightings_module
from judgelib.labelling.drawing import stream as stream_module
from judgelib.labelling.drawing import verdict_pool
from judgelib.labelling.drawing.published import read_newest
from judgelib.labelling.drawing.reserve import without_browsed
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labelling.drawing.stream import DrawnStream
from judgelib.labelling.page import figures
from judgelib.labels.draws import draw_numbers, drawn_labels
from judgelib.labels.records import Item, LabelChange, Sighting, Vote
from judgelib.labels.seen import SightingIndex, is_reserved
from judgelib.labels.shared import SharedLabels
from judgelib.testing import Simulator, verdict
from tests.conftest import DAY, day, marked_verdict
from tests.labelling.drawing import (
    draw,
    hand_in,
    label_store,
    load,
    pass_rate,
    publish,
    status,
    truth,
)

ONE, TWO = "annotator 1", "annotator 2"
GOOD = {"rubric": "Pass a good answer.", "input": "{{ text }}"}
SOME = {"rubric": "Pass product a.", "input": "{{ product }}: {{ text }}"}


def simulated_verdict(request):
    """For SOME, it passes product a and has no label for product c."""
    label = {"a:": "pass", "b:": "fail", "c:": "unsure"}.get(request.trace.split()[1])
    return verdict(label) if label else marked_verdict(request)


class Site:
    """What `serve` holds. A new one is a restart."""

    def __init__(self, project):
        self.config = project.config
        self.shared = SharedLabels(self.config)
        self.stream = DrawnStream(self.config, self.shared)
        self.sightings = Sightings(self.config, self.shared)

    def waiting(self, annotator=ONE):
        self.stream.top_up(annotator)
        with self.shared.open() as labels:
            return list(self.stream.waiting(labels, annotator))

    def label(self, traces, annotator=ONE, label=truth):
        votes = [
            Vote(name, link.id, annotator, label(trace.item.fields["text"]), audit=link.audit)
            for trace in traces
            for name, link in trace.links.items()
        ]
        with self.shared.open() as labels:
            labels.record(LabelChange(votes=votes))

    def read(self, rows, annotator=ONE):
        """As a page of failures does. Gives the ids that it showed."""
        items = [Item(row["id"], row, row["at"].date()) for row in rows.to_dicts()]
        kept = zip(items, self.sightings.withheld(items), strict=True)
        shown = [item for item, is_withheld in kept if not is_withheld]
        self.sightings.record(annotator, shown)
        return {item.id for item in shown}

    def counted(self, name="good"):
        with self.shared.open() as labels:
            return [
                row for own in drawn_labels(labels, name, self.config.criteria[name]) for row in own
            ]


def ids(traces):
    return [trace.item.id for trace in traces]


@pytest.fixture(scope="module")
def server():
    with Simulator(simulated_verdict) as simulator:
        yield simulator


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setattr(stream_module, "ROUND_SIZE", 24)
    monkeypatch.setattr(stream_module, "FEW_LEFT", 8)
    project.set(criteria={"good": GOOD})
    return project


def test_the_stream_draws_when_few_are_left_and_never_asks_twice(project):
    site = Site(project)
    assert not site.waiting() and "not published for any day" in site.stream.problem
    publish(project, 60)
    first = site.waiting()
    assert (len(first), site.stream.problem) == (24, None)
    assert Site(project).waiting() == first  # a restart draws nothing
    with site.shared.open() as labels:
        assert site.stream.find(labels, first[3].key) == first[3]
        assert not any(site.stream.find(labels, key) for key in ("", "x/1", f"{first[0].key}999"))

    site.label(first[:20])
    second = site.waiting()
    assert second[:4] == first[20:] and len(set(ids(first + second))) == 48
    site.label(second)
    site.label(last := site.waiting())
    assert len(last) == 12 and not site.waiting()
    assert "publishes another day" in site.stream.problem
    with site.shared.open() as labels:
        assert [site.stream.labelled_by(labels, who) for who in ("Annotator_1", TWO)] == [60, 0]
        assert draw_numbers(labels, "good") == [0, 0, 0]
    assert "Drawn stream, 2027-01-01: 60 of 60 labelled." in project.cli("labels status").stdout


def test_skips_are_unknown_and_ties_go_to_a_third_person(project):
    publish(project, 100)
    site = Site(project)
    traces = site.waiting()
    site.label(traces[21:22])  # after more blanks than a sheet may have
    assert [row.label is None for row in site.counted()] == [True] * 21 + [False]
    assert site.waiting(TWO)[:21] == traces[:21]

    site.label(traces[:1], ONE, lambda _: "pass")
    site.label(traces[:1], TWO, lambda _: "fail")
    assert traces[0] not in site.waiting(ONE) + site.waiting(TWO)
    assert site.waiting("annotator 3")[0] == traces[0]


def test_one_criterion_goes_on_without_the_other_whose_backlog_is_bounded(project, monkeypatch):
    monkeypatch.setattr(stream_module, "MOST_AHEAD", 24)
    project.set(criteria={"good": GOOD, "other": GOOD | {"rubric": "Pass a kind answer."}})
    publish(project, 150)
    site = Site(project)
    for _ in range(3):
        own = [t for t in site.waiting() if "good" in t.links]
        site.label(t._replace(links={"good": t.links["good"]}) for t in own)
    assert sum(not row.is_repeat for row in site.counted() if row.label) == 72
    backlog = [trace for trace in site.waiting(TWO) if "other" in trace.links]
    assert len(backlog) == 24
    site.label(backlog, TWO)
    assert {name for trace in site.waiting(TWO) for name in trace.links} == {"good", "other"}


def test_skipped_traces_are_not_counted_as_left_and_a_fault_in_drawing_is_told(project, caplog):
    publish(project, 100)
    site = Site(project)
    skipped = {trace.key for trace in site.waiting()}
    site.stream.top_up(ONE, skipped)
    skipped = {trace.key for trace in site.waiting()}
    assert len(skipped) == 48
    site.stream._draw = lambda *_: 1 / 0
    site.stream.top_up(ONE, skipped)
    assert site.stream.problem == "division by zero" and "ZeroDivisionError" in caplog.text


def test_the_pages_interval_follows_a_correction(project, monkeypatch):
    monkeypatch.setattr(figures, "_REST", 0)
    publish(project, 100)
    site = Site(project)
    keeper = figures.FigureKeeper(site.config, site.shared, site.stream)

    def estimate():
        while (found := keeper.drawn(ONE)).is_working:
            wait([keeper._forecasts._work])
        return found.forecasts[0].estimate

    site.label(traces := site.waiting())
    before = estimate()
    site.label([t for t in traces if "BAD" not in t.item.fields["text"]][:5], ONE, lambda _: "fail")
    assert estimate() < before


def test_skips_at_a_round_s_end_are_unknown_unless_it_was_given_up(project):
    publish(project, 100)
    site = Site(project)
    site.label(site.waiting()[:20])
    site.label(site.waiting()[4:6])
    unknown = [False] * 20 + [True] * 4 + [False] * 2
    assert [row.label is None for row in site.counted()] == unknown
    project.write_logs(project.rows(30, day=day(15)), "15.parquet")
    project.run(day=day(15))
    site.label(Site(project).waiting()[-24:][:1])
    assert [row.label is None for row in site.counted()] == [*unknown, False]


def test_a_label_given_after_its_verdict_is_not_taken_by_a_drawn_row(project):
    rows = publish(project, 20)
    blind, late = ({"id": id_, "label": "pass", "annotator": ONE} for id_ in rows["id"][:2])
    load(project, [blind], split="dev")
    site = Site(project)
    site.sightings.record(ONE, [Item("twin", row, day(-1)) for row in rows.head(2).to_dicts()])
    load(project, [late], split="dev")
    assert set(ids(site.waiting(TWO))) == set(rows["id"]) - {blind["id"]}


def test_a_sheet_comes_first_as_far_as_its_labels_would_count(project):
    publish(project, 100)
    site = Site(project)
    own = site.waiting()
    sheet = draw(project, 24)  # not what is left of the stream's, though it has that size
    assert ids(site.waiting()) == [row["id"] for row in sheet[:20]] + ids(own)


def test_two_servers_that_draw_at_once_store_one_round(project, monkeypatch):
    publish(project, 100)
    slow, quick = Site(project), Site(project)
    slow_draw = slow.stream._draw
    monkeypatch.setattr(slow.stream, "_draw", lambda *args: (quick.waiting(), slow_draw(*args))[1])
    assert slow.waiting() == quick.waiting() and len(label_store(project).draws) == 1


def test_a_week_later_only_the_gaps_of_the_old_round_are_asked(project):
    publish(project, 60)
    old = Site(project).waiting()
    Site(project).label(old[1:3])
    publish(project, 60, offset=1)
    assert Site(project).waiting() == [old[0], *old[3:]]
    publish(project, 60, offset=15)
    gap, *new = Site(project).waiting()
    assert gap == old[0] and {trace.item.day for trace in new} == {day(15)}


def test_a_trace_counts_for_each_criterion_that_judged_it(project, monkeypatch):
    monkeypatch.setattr(stream_module, "ROUND_SIZE", 90)
    monkeypatch.setattr(verdict_pool, "MOST_JOINED", 150)
    rows = publish(project, 300)
    assert {tuple(trace.links) for trace in Site(project).waiting()} == {("good",)}

    project.set(criteria={"some": SOME}, sample={"fraction": 0.7})
    project.run("--uncalibrated", code=4)
    project.set(criteria={"good": GOOD, "some": SOME})
    site = Site(project)
    traces = site.waiting()
    sampled = set(project.verdicts(criterion="some")["id"])
    assert len(traces) == 90 and set(ids(traces)) < sampled < set(rows["id"])
    assert all(("some" in t.links) == (t.item.fields["product"] != "c") for t in traces)
    site.label(traces)
    good, some = site.counted(), site.counted("some")
    assert len(good) == 90 > len(some) and all(row.label for row in good + some)
    assert pass_rate(good) == pytest.approx(0.8, abs=0.08)
    assert sum(row.weight for row in some) / len(some) == pytest.approx(1, abs=0.1)


def test_waiting_rows_and_their_twins_are_withheld_until_they_are_labelled(project):
    rows = publish(project, 100)
    publish(project, 5, offset=20)  # so that the first day has no reserve
    sheet = draw(project, 10, DAY)
    drawn = rows.filter(pl.col("id").is_in([row["id"] for row in sheet]))
    site = Site(project)
    assert site.read(rows) == set(rows["id"]) - set(drawn["id"])
    assert not site.read(drawn.with_columns(id=pl.col("id") + " twin"))
    assert not site.read(drawn.select("id", "at"))

    hand_in(project, sheet, annotator=ONE)
    assert len(site.read(drawn)) == 10
    before, files = site.counted(), project.stored_files()
    assert len(Site(project).read(rows)) == 100 and project.stored_files() == files
    hand_in(project, sheet, lambda _: "fail", annotator=ONE)  # in sight of the verdicts
    assert site.counted() == before


@pytest.mark.parametrize("viewer", [ONE, ""])
def test_a_seen_row_is_unknown_until_someone_labels_it_blind(project, viewer):
    rows = publish(project, 24)
    twins = [Item(f"twin {n}", row, day(-1)) for n, row in enumerate(rows.head(3).to_dicts())]
    Site(project).sightings.record(viewer, twins)
    site, seen = Site(project), set(rows["id"][:3])
    assert set(ids(site.waiting(ONE))) == set(rows["id"]) - seen
    assert (seen < set(ids(site.waiting(TWO)))) == bool(viewer)

    imported = hand_in(project, draw(project, 24), annotator=ONE)
    assert {row.item.id for row in site.counted() if not row.label} == seen
    assert "3 rows of the draw of 2027-01-01 were labelled only by" in imported.warnings[0]
    site.label(site.waiting(TWO)[:3], TWO)
    assert status(project).audits[0].unknown == (0 if viewer else 3)


def test_reading_every_failure_leaves_a_fair_reserve_of_them(project):
    rows = project.rows(400, bad=160)
    rows = publish(project, rows.with_columns(rows["text"].scatter(range(40), "BAD: I cannot.")))
    site = Site(project)
    shown = site.read(rows.head(160))
    assert 75 < len(shown) < 105 and shown.isdisjoint(rows["id"][:40])  # nor the common text
    traces = site.waiting()
    assert traces[0].item.fields["text"] == "BAD: I cannot." and shown.isdisjoint(ids(traces))
    assert not all(is_reserved(id_, DAY) for id_ in set(ids(traces)) & set(rows["id"][160:]))
    site.label(traces)
    assert all(row.label for row in site.counted())
    assert shown.isdisjoint(row["id"] for row in draw(project, 30))
    assert len(site.read(rows.head(40))) == 40


@pytest.mark.parametrize("most_listed", [10, 1000])
def test_a_file_keeps_the_reserve_back_and_bars_whoever_downloads_it(
    project, monkeypatch, most_listed
):
    monkeypatch.setattr(sightings_module, "MOST_LISTED", most_listed)
    rows = project.rows(200, bad=100)
    rows = publish(project, rows.with_columns(rows["text"].scatter(range(30), "BAD: I cannot.")))
    site = Site(project)
    waiting = site.waiting()
    file, failed = site.sightings.file(DAY, "good"), rows.head(100).select("id", "text").rows()
    written = {id_ for id_, text in failed if not file.is_withheld(id_, text)}
    free = {id_ for id_ in rows["id"][30:100] if not is_reserved(id_, DAY)}
    assert written == free - set(ids(waiting))

    file.record(ONE)
    seen = label_store(project).seen
    assert all(seen.by(ONE, Sighting(i, DAY)) > seen.by(TWO, Sighting(i, DAY)) for i in written)
    site.label(waiting)
    site.label(later := site.waiting(TWO))
    assert written.isdisjoint(ids(later)) and all(row.label for row in site.counted())


def test_a_sought_row_weighs_1_on_average_however_few_share_its_verdicts(project):
    publish(project, 5)
    site, names = Site(project), [str(n) for n in range(400)]
    sought = pl.DataFrame({"id": names}).with_columns(at=pl.lit(DAY).cast(pl.Datetime), text="id")
    site.read(sought)
    rows = sought.with_columns(day=DAY, weight=1.0)  # each is a stratum
    kept = without_browsed(rows, ["id"], read_newest(site.config), label_store(project).seen)
    assert kept["weight"].sum() == 4 * sum(is_reserved(id_, DAY) for id_ in names)


def test_an_id_that_was_shown_inline_bars_only_that_row():
    items, seen = {id_: Item(id_, {}, DAY) for id_ in "12"}, SightingIndex()
    seen.add(LabelChange(seen={ONE: [Sighting("1", DAY)]}, at=1), items)
    seen.add(LabelChange(shown_inline=["1", "2", "3"], at=2), items)
    rows = [Sighting(id_, on, ("text",)) for id_ in "123" for on in (DAY, day(20))]
    assert [row[:2] for row in rows if seen.by(TWO, row)] == [("2", DAY)]
    assert not seen.by(TWO, Sighting("2", DAY))  # as a draw of release 0.1.0 has it


def test_sightings_are_redacted_and_forgotten(project):
    project.set(redact=["email"])
    rows = project.rows(10).with_columns(id=pl.format("user{}@example.com", pl.int_range(10)))
    publish(project, rows)
    shown = Site(project).read(rows)
    stored = b"".join(path.read_bytes() for path in project.store.glob("labels/journal/*"))
    assert shown and b"example.com" not in stored
    assert len(shown) < label_store(project).seen.rows_on[DAY] == 10
    judgelib.forget(project.config, rows["id"][1:].to_list(), dry_run=False)
    stored = b"".join(path.read_bytes() for path in project.store.glob("labels/journal/*"))
    assert stored.count(b"[email:") == 1


def test_the_forecast_has_the_labels_since_the_last_run(project):
    assert "Run `judgelib run`" in Site(project).stream.forecasts()[0].note
    publish(project, 400)
    site = Site(project)
    guess = Site(project).stream.forecasts()[0]
    assert guess.estimate is None and 0.1 < guess.width_after < 0.4 and "usual" in guess.note
    site.label(site.waiting())
    files, told = project.stored_files(), site.stream.forecasts(24)[0]
    assert project.stored_files() == files
    site.label(islice(site.waiting(), 24))
    got = Site(project).stream.forecasts()[0]
    assert got.high - got.low == pytest.approx(told.width_after, rel=0.25)
    assert told.width_after < 0.8 * (told.high - told.low)
    project.run()
    published = project.overall()
    assert (got.low, got.high) == (published["ci_low"], published["ci_high"])


def test_the_forecast_tells_of_labels_that_wait_for_calibrate(project):
    rows = publish(project, 20)
    load(project, [{"id": id_, "label": "pass", "split": "test"} for id_ in rows["id"][:3]])
    assert Site(project).stream.forecasts()[0].note.startswith("3 more labels count once you run")


def test_the_forecast_of_scales_and_classes_is_near_what_labels_give(monkeypatch):
    monkeypatch.setattr(simulation, "ROWS", 150)
    for row in list(simulation.run_forecast(runs=1, sizes=[0]))[1:]:
        assert row["forecast"] == pytest.approx(row["width after 50 more"], rel=0.3)


@pytest.mark.extra
def test_the_stream_covers_after_failures_were_read(monkeypatch):
    monkeypatch.setattr(simulation, "ROWS", 500)
    rows = pl.DataFrame(simulation.run(streams=1, days=[1], reads=[80]))
    assert rows["coverage"].mean() >= 0.88 > rows["coverage, leaving read rows out"].mean()
    assert rows["of its own draw's"].mean() < 1.25
