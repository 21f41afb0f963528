import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from judgelib.alignment.judges import current_judge
from judgelib.alignment.judging import judge_items
from judgelib.labelling.page import inline, pool, screens
from judgelib.labelling.status import label_status
from judgelib.labels.journal import Journal
from judgelib.labels.records import LabelChange, Sighting, Vote
from tests.labels.bench import NAME, RUBRIC, lenient_judge, trace, truth
from tests.web.site import RUN, Labeller, serving

INLINE = {"enabled": True, "compute_on_demand": True}


def label_next(labeller):
    id_ = labeller.look()
    return id_, labeller.do("save", id=id_, label=truth(int(id_[1:])))


def test_save_skip_and_undo(bench):
    with serving(bench.config) as url, Labeller(url, "a") as labeller:
        first = labeller.look()
        assert labeller.page.index("Question ") < labeller.page.index("Answer ")
        for _ in range(2):
            labeller.do("save", id=first, label="fail", note="why")
        assert [vote.note for vote in bench.label_store().votes(NAME).on(first)] == ["why"]
        second = labeller.look()
        labeller.do("skip", id=second)
        assert labeller.look() not in (first, second)
        labeller.do("save", id=first, label="pass", note="why")
        assert labeller.do("undo")["undone"] == {"id": first, "criterion": NAME, "note": "why"}
        assert bench.labels() == {first: "fail"}
        assert f"Took back the skip of {second}" in labeller.read("undo")
        assert labeller.do("undo")["undone"]["note"] == "why"
        assert "nothing to undo" in labeller.read("undo")
        assert (bench.labels(), labeller.look()) == ({}, first)


def test_people_on_two_servers_saving_at_once_lose_nothing(bench):
    def work(url, name):
        with Labeller(url, name) as labeller:
            return {label_next(labeller)[0] for _ in range(12)}

    with (
        serving(bench.config) as one,
        serving(bench.config) as two,
        ThreadPoolExecutor() as threads,
    ):
        saved = list(threads.map(work, [one, one, two], "abc"))
    assert label_status(bench.config)[NAME].annotators == dict.fromkeys("abc", 12)
    assert bench.labels().keys() == set.union(*saved)


def test_a_tie_is_settled_with_no_logs(bench):
    bench.load("id,annotator,label\nt0001,a,pass\nt0001,b,fail\nt0002,a,pass\n")
    (bench.folder / "logs.parquet").unlink()
    with serving(bench.config) as url, Labeller(url, "c", "ties") as labeller:
        assert label_next(labeller)[0] == "t0001"
        assert labeller.look() is None
        labeller.look(queue="new")
        assert "The logs cannot be read" in labeller.page
    assert bench.labels()["t0001"] == "pass"


def test_a_chat_is_shown_as_turns_and_an_empty_row_is_passed_over(bench):
    call = {"function": {"name": "find_order", "arguments": '{"n": 7}'}}
    chat = [
        {"role": "user", "content": "Where is it?", "tool_calls": None},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    bench.write_logs([trace(1) | {"question": chat}, trace(2) | {"question": None}])
    with (
        serving(bench.configure(criterion={"input": "{{ question }}"})) as url,
        Labeller(url, "a") as labeller,
    ):
        label_next(labeller)
        assert labeller.page.count('class="turn"') == 2
        assert "<code>find_order</code>" in labeller.page
        assert labeller.look() is None


def test_no_item_whose_verdict_was_shown_enters_test_and_kappa_follows_the_saves(bench, server):
    shown = set()
    with serving(bench.configure(inline=INLINE)) as url, Labeller(url, "a") as labeller:
        for _ in range(20):
            if labeller.do("verdict", id=(id_ := labeller.look()))["verdict"]:
                shown.add(id_)
            assert ("Judge: hidden" in labeller.page) is (id_ not in shown)
            labeller.do("save", id=id_, label=truth(int(id_[1:])))
        dev = sum(split == "dev" for split, _ in bench.resolved().values())
        assert f"on {dev} dev labels" in labeller.read("figures")
    assert shown == {id_ for id_, (split, _) in bench.resolved().items() if split != "test"}
    assert 0 < server.calls == len(shown) < 20
    changes = [change.seen for change in Journal(bench.store).read_new()]
    assert {row.id for seen in changes for row in seen.get("a", ())} == shown


def test_a_verdict_that_was_seen_and_skipped_keeps_a_later_import_out_of_test(bench):
    with serving(bench.configure(inline=INLINE)) as url, Labeller(url, "a") as labeller:
        shown = [n for n in range(20) if labeller.do("verdict", id=f"t{n:04}")["verdict"]]
    bench.configure()
    bench.label(shown[1:])
    bench.label(shown[:1], "test")
    assert {split for split, _ in bench.resolved().values()} == {"train", "dev"}
    assert label_status(bench.config)[NAME].left_out == [f"t{shown[0]:04}"]


def test_an_item_in_any_criterions_test_split_is_blind_as_are_its_relatives(bench):
    bench.write_logs(trace(n) | {"chat": n % 10} for n in range(20))
    settings = {"rubric": RUBRIC, "input": "{{ question }}"}
    bench.configure(
        logs={"cluster": "chat"}, criteria={NAME: settings, "tone": settings}, inline=INLINE
    )
    bench.load("id,tone,split\n" + "".join(f"t{n:04},pass,test\n" for n in range(10)))
    with serving(bench.config) as url, Labeller(url, "a") as labeller:
        assert not any(labeller.do("verdict", id=f"t{n:04}")["verdict"] for n in range(20))


def test_without_compute_on_demand_only_cached_verdicts_show(bench, server):
    bench.label([2], "dev")
    with serving(bench.configure(inline={"enabled": True})) as url, Labeller(url, "a") as labeller:
        assert (labeller.do("verdict", id="t0002"), server.calls) == ({"verdict": None}, 0)
        labeller.post(RUN)
        assert labeller.do("verdict", id="t0002")["verdict"]["reasoning"] == "Reasoning about 2."
    with serving(bench.configure()) as url, Labeller(url, "a") as labeller:
        assert labeller.do("verdict", id="t0002") == {"verdict": None}


def test_the_last_row_is_not_given_to_two_people(bench):
    bench.write_logs([trace(1)])
    with serving(bench.config) as url, Labeller(url, "a") as one, Labeller(url, "b") as two:
        assert (one.look(), two.look(), two.look(item="t0001")) == ("t0001", None, None)
        assert "The rest are on other screens" in two.page
        one.do("leave")
        assert two.look() == "t0001"
        assert "is now with a colleague" in one.read("hold", id="t0001")


def test_an_undo_leaves_a_label_that_was_corrected_since(bench):
    with serving(bench.config) as url, Labeller(url, "a") as labeller:
        labeller.do("save", id="t0001", label="pass")
        labeller.do("save", id="t0001", label="fail", tab="another")
        assert "changed since" in labeller.post("/label/undo").json()["error"]
    assert bench.labels() == {"t0001": "fail"}


def test_a_note_or_an_undo_keeps_a_ruling_unless_a_later_vote_differs(bench):
    bench.load("id,annotator,label,split\nt0001,a,pass,dev\n")
    ruling = Vote(NAME, "t0001", "b", "fail", is_ruling=True)
    bench.label_store().record(LabelChange(votes=[ruling]))
    with serving(bench.config) as url, Labeller(url, "b") as labeller:
        labeller.do("save", id="t0001", label="fail", note="first")
        labeller.do("save", id="t0001", label="pass", note="second")
        labeller.do("undo")
        own = bench.label_store().votes(NAME).by("b", "t0001")
        assert (own.label, own.note, own.is_ruling) == ("fail", "first", True)
        labeller.do("save", id="t0001", label="pass")
        bench.load("id,annotator,label\nt0001,c,pass\n")
        labeller.do("undo")
    assert bench.labels() == {"t0001": "pass"}


def test_an_undo_in_sight_of_the_verdict_does_not_count_and_says_so(bench):
    bench.load("id,annotator,label,split\nt0001,a,pass,test\n")
    with serving(bench.config) as url, Labeller(url, "a") as labeller:
        labeller.do("save", id="t0001", label="fail")
        labels = bench.label_store()
        labels.record(LabelChange(seen={"a": [Sighting("t0001", labels.items["t0001"].day)]}))
        assert "This undo does not count" in labeller.read("undo")
        assert "It does not count" in labeller.read("save", id="t0001", label="pass", note="late")
    assert bench.labels() == {"t0001": "fail"}


def test_votes_that_were_shown_bar_a_second_opinion_but_not_the_settling_of_a_tie(bench):
    bench.load("id,annotator,label,split\nt0001,a,pass,dev\nt0001,b,fail,dev\nt0002,a,pass,dev\n")
    with serving(bench.configure(inline={"enabled": True})) as url, Labeller(url, "c") as labeller:
        assert labeller.look(queue="second") == "t0001"
        labeller.get("/labels/item", params={"criterion": NAME, "id": "t0001"}).raise_for_status()
        assert (labeller.look(queue="second"), labeller.look(queue="ties")) == ("t0002", "t0001")
        assert "1 tied item is left out" in labeller.read("figures")


def test_someone_who_labels_one_criterion_is_not_sent_back_through_their_traces(bench):
    settings = {"rubric": RUBRIC, "input": "{{ question }}"}
    bench.configure(criteria={NAME: settings, "tone": settings})
    bench.load("id,annotator,correct\n" + "".join(f"t{n:04},a,pass\n" for n in range(11)))
    bench.write_logs([trace(11)])
    with serving(bench.config) as url, Labeller(url, "a") as one, Labeller(url, "b") as two:
        assert one.look() == "t0011" and two.look() < "t0011"


@pytest.mark.parametrize("template", ["{{ missing }}", "{{ answer.a.b }}"])
def test_a_template_that_fits_no_row_is_told(bench, monkeypatch, template):
    monkeypatch.setattr(screens, "MOST_UNREADABLE", 20)
    with serving(bench.configure(criterion={"input": template})) as url, Labeller(url, "a") as a:
        assert a.look() is None
    assert "The template fits no trace here" in a.page
    assert "Passed over 20 traces" in a.page


def test_random_traces_follow_the_logs(bench, monkeypatch):
    bench.write_logs([trace(1)])
    with serving(bench.config) as url, Labeller(url, "a") as labeller:
        label_next(labeller)
        bench.write_logs([trace(2)])
        monkeypatch.setattr(pool, "FRESH_SECONDS", 0)
        assert labeller.look() == "t0002"


def test_a_server_that_stops_stores_the_verdict_in_flight(bench, server, monkeypatch):
    monkeypatch.setattr(inline, "GRACE_SECONDS", 60)
    is_asked, is_stopping = threading.Event(), threading.Event()
    server.judge = lambda asked: is_asked.set() or (is_stopping.wait(60) and lenient_judge(asked))
    close = inline.InlineVerdicts.close
    monkeypatch.setattr(inline.InlineVerdicts, "close", lambda own: is_stopping.set() or close(own))
    bench.label([2], "dev")
    with serving(bench.configure(inline=INLINE)) as url, Labeller(url, "a") as labeller:
        for _ in range(600):
            labeller.post("/label/verdict", json={"criterion": NAME, "id": "t0002"})
            if is_asked.wait(0.1):
                break
    config = bench.config
    item = bench.label_store().items["t0002"]
    (stored,) = judge_items(config, [(current_judge(config, NAME), item)], call=False).verdicts
    assert stored.reasoning == "Reasoning about 2."
