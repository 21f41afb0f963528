"""Labels that are no pass or fail: in the config, files, replies, votes and agreement."""

import json

import pytest

from judgelib import InputError, import_labels, label_status, refresh_examples
from judgelib.alignment.scores import next_step, score
from judgelib.config.criterion import Criterion
from judgelib.judge.answer import AnswerReader
from judgelib.labels.records import Vote
from judgelib.labels.votes import VoteRule
from tests.labels.bench import NAME, Bench
from tests.labels.test_sheets import write_workbook

OPTIONAL = {"labels": ["pass", "fail", "n/a"], "not_applicable": ["n/a"]}
GRADES = {"labels": ["n/a", "5", "4", "3", "2", "1"], "not_applicable": ["n/a"]}
SPELLINGS = ["n/a", "N/A", "NA", "n.a.", "None", "Not applicable"]


def criterion(**settings):
    return Criterion(rubric="r", input="i", **settings)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def scored(settings, **cells):
    """`pass_fail=3` is three items that people passed and the judge failed."""
    own = criterion(**settings)
    names = {"na": "n/a"} | {f"g{n}": str(n) for n in range(6)}
    pairs = [
        [names.get(x, x) for x in key.split("_")] for key, n in cells.items() for _ in range(n)
    ]
    human, judged = ({str(n): pair[side] for n, pair in enumerate(pairs)} for side in (0, 1))
    found = score(human, judged, {}, own, 0.95)
    return found, next_step([found], own)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"not_applicable": ["fail"]}, "must leave two labels"),
        (OPTIONAL | {"not_applicable": ["other"]}, "not_applicable: 'other' is no label"),
        (OPTIONAL | {"passing": ["pass", "n/a"]}, "in both"),
        (OPTIONAL | {"passing": ["pass", "fail"]}, "nothing could fail"),
    ],
)
def test_a_mistake_in_the_labels_is_named(bench, settings, message):
    with pytest.raises(InputError, match=message):
        bench.configure(criterion=settings)


def test_a_floor_that_could_never_alert_is_refused(bench):
    with pytest.raises(InputError, match="no criterion has one"):
        bench.configure(criterion=GRADES, alerts={"floor": 0.8})


@pytest.mark.parametrize(
    ("settings", "truth"),
    [
        (OPTIONAL, ("fail", "pass")),
        ({"labels": ["a", "b", "n/a"], "not_applicable": ["n/a"]}, ()),
        (GRADES, ()),
    ],
)
def test_a_function_may_return_a_bool_only_for_a_pass_and_a_fail(settings, truth):
    assert criterion(**settings).truth == truth


@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx"])
def test_every_spelling_of_not_applicable_is_imported_as_that_label(bench, kind):
    rows = [(f"t{n:04}", cell) for n, cell in enumerate([*SPELLINGS, "", "#N/A", "NaN"])]
    path = bench.folder / f"labels.{kind}"
    if kind == "xlsx":
        write_workbook(path, [[("id", "label"), *rows]])
    elif kind == "csv":
        path.write_text("\n".join(map(",".join, [("id", "label"), *rows])))
    else:
        path.write_text("\n".join(json.dumps({"id": id_, "label": x}) for id_, x in rows))
    imported = import_labels(bench.configure(criterion=GRADES), path)
    assert list(bench.labels().values()) == ["n/a"] * len(SPELLINGS)
    assert any("say 'NA' were read as the label 'n/a'" in line for line in imported.warnings)


def test_na_means_the_one_label_that_does_not_apply_and_is_refused_among_two(bench):
    labels = ["pass", "fail", "no code", "off topic"]
    bench.configure(criterion={"labels": labels, "not_applicable": labels[2:]})
    with pytest.raises(InputError, match="'N/A' is no label"):
        bench.load("id,label\nt0001,N/A\nt0002,pass")
    bench.configure(criterion={"labels": labels, "not_applicable": ["no code"]})
    bench.load("id,label\nt0001,N/A")
    assert bench.labels() == {"t0001": "no code"}


@pytest.mark.parametrize("reply", SPELLINGS)
def test_a_judge_may_spell_not_applicable_in_any_way(reply):
    reader = AnswerReader(OPTIONAL["labels"])
    assert reader.read_object(json.dumps({"label": reply})).label == "n/a"


def test_a_grade_named_none_is_not_what_na_means():
    assert AnswerReader(["none", "mild", "severe"]).read_object('{"label": "N/A"}') is None
    assert AnswerReader(["none", "mild", "n/a"]).read_object('{"label": "None"}').label == "none"


@pytest.mark.parametrize(
    ("votes", "label"),
    [
        ("1 2 5 n/a n/a", "2"),
        ("n/a n/a 3", "n/a"),
        ("n/a n/a 1 5", None),
        ("n/a n/a n/a 1 5", "n/a"),
    ],
)
def test_a_majority_says_whether_a_scale_applies_and_its_grades_give_the_median(votes, label):
    cast = [Vote("c", "id", str(n), vote) for n, vote in enumerate(votes.split())]
    assert VoteRule(criterion(**GRADES)).resolve(cast).label == label


def test_annotators_agreement_on_a_scale_is_of_its_grades(bench):
    bench.configure(criterion=GRADES)
    pairs = ["1,1", "3,3", "5,5", "n/a,1", "5,n/a"]
    bench.load("id,rater_a,rater_b\n" + "\n".join(f"t000{n},{p}" for n, p in enumerate(pairs)))
    status = label_status(bench.config)[NAME]
    assert (status.alpha, status.pairs[0].kappa, status.pairs[0].n) == (1, 1, 3)
    assert list(status.missing) == ["5", "4", "3", "2", "1"]


def test_an_item_that_does_not_apply_fills_no_quota_of_fails(bench):
    bench.configure(criterion=OPTIONAL)
    bench.load("id,label,split\nt0001,n/a,test\nt0002,pass,test")
    assert label_status(bench.config)[NAME].missing == {"pass": 29, "fail": 30}


def test_a_few_examples_span_a_scale(bench):
    labels = ["1", "2", "3", "4", "5", "n/a"]
    bench.configure(criterion=GRADES | {"labels": labels, "few_shot": {"max_examples": 3}})
    bench.load("id,label,split\n" + "\n".join(f"t000{n},{x},train" for n, x in enumerate(labels)))
    assert [bench.labels()[id_] for id_ in refresh_examples(bench.config)[NAME]] == [
        "4",
        "1",
        "n/a",
    ]


def test_tpr_and_tnr_leave_out_what_either_found_not_applicable():
    found, step = scored(OPTIONAL, pass_pass=6, fail_fail=6, pass_na=2, na_pass=2, na_na=4)
    assert (found.tpr, found.tnr, found.misjudged_applicability) == (1, 1, 0.2)
    assert step == "applicability"


def test_a_scale_is_scored_by_its_weighted_kappa_and_has_no_tpr():
    found, step = scored(GRADES, g1_g1=10, g2_g1=10, g4_g5=10, g5_g5=10, g5_na=1)
    assert (found.tpr, found.rating, step) == (None, None, "agrees")
    assert (
        found.weighted_kappa == scored(GRADES, g1_g1=1, g2_g1=1, g4_g5=1, g5_g5=1)[0].weighted_kappa
    )
    assert scored(GRADES, g1_g5=10, g5_g5=10)[1] == "confused"
    assert scored(GRADES, g1_g1=10, g1_g2=1)[1] == "one_label"
