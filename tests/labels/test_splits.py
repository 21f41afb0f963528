from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from judgelib.config.criterion import Criterion
from judgelib.labels.records import SPLITS, Item, LabelChange, Vote
from judgelib.labels.splits import OPEN_SPLITS, SHARES, NewItem, assign, group_keys
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket

CRITERION = Criterion(rubric="r", input="{{ text }}")
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
labels = st.sampled_from(["pass", "fail"])
rows = st.tuples(st.integers(0, 40), st.none() | st.integers(0, 15), labels)


def new(number, row):
    text, cluster, label = row
    keys = group_keys(f"text {text}", None if cluster is None else f"cluster {cluster}")
    return NewItem(f"i{number}", keys, label=label)


@seeded
@given(st.lists(st.lists(labels, max_size=80), max_size=5))
def test_each_label_is_shared_out_to_within_one_item_however_it_arrives(batches):
    placed = []
    for batch in batches:
        arrivals = [NewItem(f"i{len(placed) + n}", (), label=x) for n, x in enumerate(batch)]
        splits = assign(arrivals, {}, placed)
        placed += [(splits[n.id], n.label) for n in arrivals]
    counts, totals = Counter(placed), Counter(label for _, label in placed)
    assert all(abs(counts[s, x] - SHARES[s] * totals[x]) < 1 for s in SPLITS for x in totals)


@seeded
@given(st.lists(rows, max_size=40), st.randoms(use_true_random=False))
def test_the_order_of_a_files_rows_does_not_matter(drawn, random):
    arrivals = [new(*pair) for pair in enumerate(drawn)]
    assert assign(arrivals, {}, []) == assign(random.sample(arrivals, len(arrivals)), {}, [])


@seeded
@given(st.lists(st.lists(rows, min_size=1, max_size=12), max_size=5))
def test_later_labels_move_nothing_and_relatives_never_part(tmp_path_factory, batches):
    label_store, before, count = (
        LabelStore.as_stored(Bucket(str(tmp_path_factory.mktemp("store")))),
        {},
        0,
    )
    for batch in batches:
        arrivals = [new(*pair) for pair in enumerate(batch, count)]
        count += len(batch)
        change = LabelChange(
            items=[Item(n.id, {}) for n in arrivals],
            votes=[Vote("c", n.id, "a", n.label) for n in arrivals],
        )
        change.placements = label_store.assign_splits("c", CRITERION, arrivals, change)
        label_store.record(change)
        now = {g.item.id: s for s in SPLITS for g in label_store.labelled_items("c", CRITERION, s)}
        assert before.items() <= now.items()
        homes = {
            (key, s) for id_, s in now.items() for key in label_store.assignments("c")[id_].keys
        }
        assert len(homes) == len(dict(homes))
        before = now


def test_a_family_with_an_item_that_may_not_be_in_test_is_not_put_there():
    arrivals = [
        NewItem(f"i{n}", (f"c{n // 2}",), allowed=OPEN_SPLITS if n % 2 else SPLITS)
        for n in range(40)
    ]
    assert set(assign(arrivals, {}, []).values()) == {"train", "dev"}
