"""The list of labels, corrections and rulings."""

import pytest

import judgelib
from judgelib.errors import InputError
from judgelib.labelling.correcting import Corrections, OutOfDate
from judgelib.labelling.entries import VoteKey
from judgelib.labelling.listing import Filters, LabelList
from judgelib.labels.draws import drawn_labels
from judgelib.labels.records import Draw, DrawnRow, Item, LabelChange, Link, Sighting, Vote
from judgelib.labels.shared import SharedLabels
from tests.labels.bench import DAY, NAME, Bench, read_csv, trace, write_csv

ITEM, DRAWN = VoteKey(NAME, "t0001"), VoteKey(NAME, "t0200", "d")


class Site(Bench):
    """What the two pages do, each time as if after a restart."""

    def review(self, who, address=ITEM):
        return Corrections(self.config, SharedLabels(self.config)).review(who, address)

    def vote(self, who, label, address=ITEM, *, note="", is_ruling=False, state=None):
        state = state or self.review(who, address).state
        corrections = Corrections(self.config, SharedLabels(self.config))
        return corrections.correct(who, address, label, note=note, is_ruling=is_ruling, state=state)

    def find(self, number=1, reader="a", **filters):
        listing = LabelList(self.config, SharedLabels(self.config))
        return listing.page(listing.rows(), Filters(**filters), number, reader)

    def ids(self, **filters):
        return [entry.address.id for entry, _ in self.find(**filters).rows]

    def status(self):
        return judgelib.label_status(self.config)[NAME]

    def draw(self):
        """Two rows with one text, of which `a` has labelled the first."""
        first, twin = (
            Item(id_, {"question": "Q", "answer": "A"}, DAY) for id_ in ("t0200", "twin")
        )
        rows = [DrawnRow(first, 1), DrawnRow(twin, 1, Link("d", first.id))]
        draw = Draw("d", NAME, "test", DAY, DAY, "v", 1, rows, {DAY: 300})
        vote = Vote(NAME, first.id, "a", "pass", audit="d")
        self.label_store().record(LabelChange(votes=[vote], draws=[draw]))

    def saw(self, who, id_, *texts):
        self.label_store().record(LabelChange(seen={who: [Sighting(id_, DAY, texts)]}))

    def drawn(self):
        (rows,) = drawn_labels(self.label_store(), NAME, self.config.criteria[NAME])
        return [row.label for row in rows]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "site")
    site.load("id,annotator,label,split\nt0001,a,pass,dev\nt0002,a,pass,test\n")
    return site


def test_the_list_is_filtered_searched_and_paged(site):
    site.label(range(10, 70), "train")
    site.draw()
    site.vote("B", "fail", note="Die  STRAßE")
    assert site.ids()[:2] == ["t0001", "t0200"]
    assert (site.find().matches, len(site.ids()), len(site.ids(number=9))) == (63, 50, 13)
    for filters in {"q": "die strasse"}, {"q": "T0001"}, {"annotator": "b"}, {"only": "ties"}:
        assert site.ids(**filters) == ["t0001"]
    assert site.ids(split="drawn") == ["t0200"]
    assert site.ids(label="pass", annotator="a") == ["t0200", "t0002"]
    assert site.ids(criterion="other") == []
    ((_, excerpt),) = site.find(q="ANSWER 12.").rows
    assert excerpt == ("Q: Question 12? A: ", "Answer 12.", "")


def test_a_running_list_follows_the_store(site):
    listing = LabelList(site.config, SharedLabels(site.config))
    assert [row.entry.label for row in listing.rows()] == ["pass", "pass"]
    site.vote("a", None)
    assert [row.entry.label for row in listing.rows()] == [None, "pass"]
    assert (site.ids(), site.ids(only="taken back")) == (["t0002"], ["t0001"])
    site.vote("a", "fail")
    assert site.resolved()["t0001"] == ("dev", "fail")


def test_a_ruling_stands_until_it_is_undone_or_a_later_vote_differs(site):
    agreeing, differing = site.review("b").options
    assert (agreeing.may_rule, differing.may_rule, differing.is_tie) == (False, True, True)
    assert "from “pass” to “fail”" in site.vote("b", "fail", is_ruling=True)
    site.vote("a", "pass", note="only a note")
    assert [(r.id, r.label, r.annotator) for r in site.status().rulings] == [("t0001", "fail", "b")]
    assert "The ruling by b ends" in site.vote("c", "pass")
    assert (site.labels()["t0001"], site.status().rulings) == ("pass", [])
    site.vote("c", None)
    assert site.labels()["t0001"] == "fail"
    assert "left out of dev" in site.vote("b", "fail")
    assert site.status().ties == ["t0001"]


def test_agreement_counts_only_votes_given_before_the_others_were_seen(site):
    assert (
        "1 of these items are tied" in site.load("id,annotator,label\nt0001,b,fail\n").warnings[0]
    )
    site.vote("b", "pass")
    site.find(reader="c")
    site.load("id,annotator,label\nt0001,c,pass\n")
    status = site.status()
    assert [(pair.first, pair.second, pair.kappa) for pair in status.pairs] == [("a", "b", 0)]
    assert (status.saw_others, status.annotators) == (2, {"a": 2, "b": 1, "c": 1})


def test_rulings_and_first_opinions_survive_an_export(site, tmp_path):
    site.load("id,annotator,label\nt0001,b,pass\n")
    site.vote("b", "fail", is_ruling=True)
    judgelib.export_labels(site.config, path := tmp_path / "out.csv")
    assert judgelib.import_labels(site.config, path).unchanged == 3
    assert site.load("id,annotator,label\nt0001,b,fail\n").unchanged == 1
    other, rows = Site(tmp_path / "other"), read_csv(path)
    judgelib.import_labels(other.config, write_csv(path, rows[::-1]))
    assert (
        other.resolved() == site.resolved() == {"t0001": ("dev", "fail"), "t0002": ("test", "pass")}
    )
    assert other.status() == site.status()
    for cell, message in ("yes", "Both are rulings"), ("maybe", "Write yes"):
        write_csv(path, [row | {"judgelib_ruling": cell} for row in rows])
        with pytest.raises(InputError, match=message):
            judgelib.import_labels(site.config, path)


def test_a_drawn_row_s_ruling_outlives_forgetting_its_twin(site):
    site.draw()
    assert "unknown in its draw" in site.vote("b", "fail", DRAWN)
    assert site.drawn() == [None, None]
    site.vote("b", "fail", DRAWN._replace(id="twin"), is_ruling=True)
    assert site.drawn() == ["fail", "fail"]
    site.saw("", "twin")
    judgelib.forget(site.config, ["t0200"], dry_run=False)
    assert (site.drawn(), site.ids(split="drawn")) == (["fail"], ["twin"])
    assert [(r.id, r.audit) for r in site.status().rulings] == [("twin", "d")]
    assert not any(b"t0200" in f.read_bytes() for f in site.folder.glob("store/labels/*/*"))


def test_a_held_out_label_stays_once_its_verdict_was_seen(site, tmp_path):
    site.draw()
    seen = LabelChange(shown_inline=["t0002"], seen={"a": [Sighting("t0200", DAY)]})
    site.label_store().record(seen)
    in_test = VoteKey(NAME, "t0002")
    for address, label in (DRAWN, None), (DRAWN, "fail"), (in_test, None), (in_test, "fail"):
        assert "does not count" in site.vote("a", label, address)
        assert (site.resolved()["t0002"], site.drawn()[0]) == (("test", "pass"), "pass")
    with pytest.raises(InputError, match="nothing here"):
        site.vote("b", "fail", in_test, is_ruling=True)
    judgelib.export_labels(site.config, tmp_path / "out.csv")
    assert judgelib.import_labels(site.config, tmp_path / "out.csv").unchanged == 3


def test_a_correction_in_sight_of_the_verdict_counts_in_dev_but_not_in_a_draw(site):
    twin = DrawnRow(Item("twin", {}, DAY), 1, Link("", "t0001"), text="key")
    draw = Draw("d", NAME, "test", DAY, DAY, "v", 1, [twin], {DAY: 300})
    site.label_store().record(LabelChange(draws=[draw]))
    site.vote("a", "fail")
    site.saw("a", "another twin", "key")
    assert "A draw that shares it keeps" in site.vote("a", "pass")
    assert (site.labels()["t0001"], site.drawn()) == ("pass", ["fail"])
    judgelib.forget(site.config, ["t0001"], dry_run=False)
    assert site.drawn() == ["fail"]


def test_reading_a_test_item_s_verdict_bars_only_that_reader_s_corrections(site):
    site.saw("a", "t0002")
    site.saw("a", "t0003")
    imported = site.load("id,annotator,label,split\nt0002,a,fail,test\nt0003,a,fail,test\n")
    assert "1 labels do not count" in imported.warnings[0]
    assert [site.resolved()[id_] for id_ in ("t0002", "t0003")] == [
        ("test", "pass"),
        ("test", "fail"),
    ]
    assert "The votes tie" in site.vote("b", "fail", VoteKey(NAME, "t0002"))


def test_a_chat_s_preview_begins_after_its_system_prompt(site):
    site.configure(criterion={"input": "Chat:\nsystem: Be kind.\nuser: {{ question }}"})
    assert site.find().rows[0][1].after.startswith("Chat: user: Question")


def test_a_stale_page_saves_nothing_and_a_second_press_saves_once(site):
    state = site.review("b").state
    for _ in range(2):
        site.vote("a", "fail", state=state)
    with pytest.raises(OutOfDate):
        site.vote("b", "pass", state=state)
    assert len(site.label_store().votes(NAME).history("t0001")) == 2


def test_redaction_and_a_template_that_no_longer_fits_hold_on_both_pages(site):
    site.write_logs([trace(3) | {"question": "From x@example.com"}])
    site.label([3], "dev")
    site.vote("b", "fail", VoteKey(NAME, "t0003"), note="y@example.com")
    site.configure(redact=["email"], criterion={"input": "{{ absent }}"})
    assert (site.ids(q="example.com"), site.ids(q="from")) == ([], ["t0003"])
    assert "example.com" not in repr(site.review("b", VoteKey(NAME, "t0003")))
