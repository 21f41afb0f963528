import msgspec
import pytest

from judgelib.stats.class_evidence import (
    ClassEvidence,
    ClassLabel,
    ClassObserved,
    count_class_evidence,
)
from judgelib.stats.counts import Observed
from judgelib.stats.evidence import Label, count_evidence

MONDAY = "monday", ClassObserved((60, 30, 10))


def test_plain_labels_keep_their_counts_apart_by_how_they_were_chosen():
    labels = [ClassLabel(2, 1)] * 3 + [ClassLabel(0, 1, source=MONDAY)] * 2
    assert count_class_evidence(labels, 3) == (((2, 1, 3),), ((0, 1, 2),), (60, 30, 10))
    assert count_class_evidence([], 3) == ClassEvidence()


def test_two_labels_count_as_passes_and_fails_do():
    rows = [(n % 3 == 0, n % 4 == 0, 1 + n % 5, f"{n % 24}") for n in range(60)]
    binary = [Label(*row, source) for row in rows for source in (None, (1, Observed(3, 10)))]
    sources = None, (1, ClassObserved((7, 3)))
    ours = count_class_evidence([ClassLabel(*row, own) for row in rows for own in sources], 2)
    for cells, (tp, fn, tn, fp) in zip(ours[:2], count_evidence(binary)[:2], strict=True):
        assert [count for *_, count in cells] == pytest.approx([tn, fp, fn, tp])


def test_repeats_of_a_text_count_in_full_only_for_their_source():
    labels = [ClassLabel(0, 0, family="hello", source=MONDAY)] * 8
    assert count_class_evidence(labels, 3, is_source=True).by_verdict == ((0, 0, 8),)
    assert count_class_evidence(labels, 3).by_verdict == ((0, 0, 1),)


def test_sources_are_pooled_by_the_weight_of_their_labels():
    tuesday = "tuesday", ClassObserved((0, 0, 100))
    labels = [ClassLabel(0, 0, 3, None, MONDAY), ClassLabel(2, 2, 1, None, tuesday)]
    source = count_class_evidence(labels, 3).source
    assert [count / sum(source) for count in source] == pytest.approx([0.45, 0.225, 0.325])


def test_evidence_survives_being_stored():
    evidence = count_class_evidence([ClassLabel(2, 1), ClassLabel(0, 1, 0.3, None, MONDAY)], 3)
    assert {msgspec.json.decode(msgspec.json.encode(evidence), type=ClassEvidence)} == {evidence}
