import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from judgelib.config.criterion import Criterion
from judgelib.errors import InputError
from judgelib.labels.fields import segment_of
from judgelib.labels.journal import MAX_SMALL_FILES
from judgelib.labels.records import Item, LabelChange, SplitAssignment, Vote
from judgelib.labels.store import LabelStore
from judgelib.logs.index import NO_SEGMENT
from judgelib.store.bucket import Bucket
from judgelib.store.layout import LABEL_JOURNAL

CRITERION = Criterion(rubric="r", input="{{ text }}")


@pytest.fixture
def store(tmp_path):
    return Bucket(str(tmp_path / "store"))


def save(label_store, id_, label="pass", annotator="a", split="dev", keys=()):
    vote, placement = Vote("c", id_, annotator, label), SplitAssignment("c", id_, split, keys)
    label_store.record(LabelChange([Item(id_, {})], [vote], [placement]))


def resolved(label_store, split="dev"):
    return {
        g.item.id: (g.label, g.agreement) for g in label_store.labelled_items("c", CRITERION, split)
    }


def test_opening_a_book_writes_nothing(store, tmp_path):
    assert resolved(LabelStore.as_stored(store)) == {}
    assert not list(tmp_path.iterdir())


def test_a_tie_is_unresolved_until_another_vote_settles_it(store):
    label_store = LabelStore.as_stored(store)
    save(label_store, "x", "pass", "a")
    save(label_store, "x", "fail", "b")
    assert resolved(label_store) == {}
    save(label_store, "x", "fail", "c")
    assert resolved(label_store) == {"x": ("fail", 2 / 3)}


def test_a_label_saved_twice_counts_once(store):
    label_store = LabelStore.as_stored(store)
    for annotator, label in ("a", "pass"), ("A", "pass"), ("b", "fail"):
        save(label_store, "x", label, annotator)
    assert resolved(label_store) == resolved(LabelStore.as_stored(store)) == {}


def test_a_correction_wins_even_from_a_machine_whose_clock_is_behind(store, monkeypatch):
    save(LabelStore.as_stored(store), "x", "pass")
    monkeypatch.setattr("time.time_ns", lambda: 0)
    save(LabelStore.as_stored(store), "x", "fail")
    assert resolved(LabelStore.as_stored(store)) == {"x": ("fail", 1)}


def test_a_label_given_after_the_verdict_was_shown_does_not_count_in_test(store):
    label_store = LabelStore.as_stored(store)
    save(label_store, "before", "pass", split="test")
    label_store.record(LabelChange(shown_inline=["before", "after"]))
    for annotator in "bc":
        save(label_store, "before", "fail", annotator, split="test")
    save(label_store, "after", split="test")
    assert resolved(label_store, "test") == {"before": ("pass", 1)}


def test_writers_who_race_agree_afterwards_and_leak_nothing(store):
    first, second = LabelStore.as_stored(store), LabelStore.as_stored(store)
    save(first, "x", split="dev")
    save(second, "x", annotator="b", split="test")
    save(first, "copy 1", split="test", keys=("t1",))
    save(second, "copy 2", split="train", keys=("t1",))
    for label_store in first, second, LabelStore.as_stored(store):
        label_store.refresh()
        found = [list(resolved(label_store, split)) for split in ("train", "dev", "test")]
        assert found == [["copy 2"], ["x"], []]


def test_writers_who_save_and_compact_at_once_lose_nothing(store):
    def write(annotator):
        label_store = LabelStore.as_stored(store)
        for number in range(50):
            label_store.refresh()
            save(label_store, f"{annotator}{number}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, "abc"))
    assert len(resolved(LabelStore.as_stored(store))) == 150
    assert len(store.files(LABEL_JOURNAL)) < 2 * MAX_SMALL_FILES


def _save_until_killed(root, method, call, saved):
    original, calls = getattr(Bucket, method), []

    def die_midway(self, first, *rest, **options):
        calls.append(first)
        if len(calls) == call:
            original(self, first[:5] if method == "delete" else first, *rest, **options)
            signal.raise_signal(signal.SIGKILL)
        original(self, first, *rest, **options)

    setattr(Bucket, method, die_midway)
    label_store = LabelStore.as_stored(Bucket(root))
    while True:
        label_store.refresh()
        save(label_store, f"i{saved.value}")
        saved.value += 1


@pytest.mark.parametrize(("method", "call"), [("put", MAX_SMALL_FILES + 1), ("delete", 1)])
def test_a_kill_in_the_middle_of_a_compaction_loses_nothing(store, method, call):
    context = multiprocessing.get_context("spawn")
    saved = context.Value("i", 0, lock=False)
    writer = context.Process(target=_save_until_killed, args=(store.root, method, call, saved))
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert (
        set(resolved(LabelStore.as_stored(store)))
        == {f"i{number}" for number in range(saved.value)}
        != set()
    )


def test_a_damaged_file_is_named_rather_than_skipped(store):
    store.put(f"{LABEL_JOURNAL}/cut.json", b'{"format": 1, "chan')
    with pytest.raises(InputError, match=r"cut\.json is damaged"):
        LabelStore.as_stored(store)


@pytest.mark.parametrize(
    ("column", "segment"),
    [
        ("text", "en"),
        ("whole", "3"),
        ("flag", "true"),
        ("null", NO_SEGMENT),
        ("null.inner", NO_SEGMENT),
        ("meta.plan", "pro"),
        ("meta.other", None),
        ("absent", None),
    ],
)
def test_a_segment_is_named_as_the_logs_name_it(column, segment):
    fields = {"text": " en ", "whole": 3.0, "flag": True, "null": None, "meta": {"plan": "pro"}}
    assert segment_of(Item("x", fields), column) == segment
