"""One row under `redact` rules that change: its id is spelt otherwise, and its text reads so."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import judgelib
from judgelib.forgetting.spellings import MaskedIds
from judgelib.labels.draws import drawn_labels
from judgelib.labels.store import LabelStore
from judgelib.redaction.redactor import redactor_for, rule_names
from judgelib.store.bucket import Bucket
from judgelib.store.forgotten import ForgottenIds, id_digest
from tests.conftest import DAY, day
from tests.forgetting.planted import PHRASE, forget, leaks, plant
from tests.labelling.drawing import draw, drawn, hand_in, load, publish, status

RAW = "ACC-7/u7@example.com"
WHOLE, PART, TWO = [{"pattern": r"ACC-\S+"}], ["email"], [{"pattern": r"\d+"}]


def write_logs(project, count=10, **options):
    ids = pl.format("ACC-{}/u{}@example.com", *[pl.int_range(pl.len())] * 2)
    return project.write_logs(plant(project, count, **options).with_columns(id=ids))


def judge_under(project, rules):
    project.set(redact=rules)
    return project.run("--uncalibrated", "--replace", code=4)


def spelt(project):
    return redactor_for(rule_names(project.config.redact)).name(RAW)


@given(
    st.text("ab12-", min_size=1),
    st.text("ab12-", min_size=1),
    st.sampled_from(["1", "[12]+", ".+"]),
)
def test_a_masked_id_fits_its_own_and_no_other(id_, other, pattern):
    masked = redactor_for((f"pattern:{pattern}",)).name(id_)
    assert set(MaskedIds([masked]).hiding(id_)) == {masked}
    assert any(MaskedIds([masked]).hiding(other)) == (other == id_)


def test_an_id_that_is_masked_whole_has_its_own_digest():
    ids = ["a@example.com", redactor_for(("email",)).name("a@example.com"), "b@example.com"]
    forgotten = ForgottenIds(frozenset([id_digest(ids[0])]))
    in_frame = pl.DataFrame({"id": ids}).select(forgotten.has("id")).to_series().to_list()
    assert [id_ in forgotten for id_ in ids] == in_frame == [True, True, False]


@pytest.mark.parametrize(
    ("first", "then", "last", "is_given_raw"),
    [
        ([], [], TWO, True),
        (WHOLE, [], PART, True),
        (TWO, PART, [], True),
        ([], PART, WHOLE, False),
        (TWO, WHOLE, PART, False),
        (PART, TWO, [], False),
    ],
)
def test_a_row_is_erased_and_barred_whatever_the_rules(quoting, first, then, last, is_given_raw):
    write_logs(quoting)
    judge_under(quoting, first)
    sheet, stored_id = draw(quoting, 10), spelt(quoting)
    hand_in(quoting, sheet)
    quoting.set(redact=then)
    result = forget(quoting, RAW if is_given_raw else spelt(quoting))
    assert (result.found, result.gaps) == (1, [])
    assert leaks(quoting) == leaks(quoting, stored_id) == set()
    assert judge_under(quoting, last)["days"][0]["outcomes"] == {"judged": 9, "forgotten": 1}
    load(quoting, [{"id": RAW, "text": PHRASE, "label": "pass"}])
    assert leaks(quoting) == set()


def test_a_masked_id_that_nothing_explains_is_a_gap(quoting):
    rows = write_logs(quoting)
    judge_under(quoting, TWO)
    quoting.write_logs(rows.filter(pl.col("id") != RAW))
    assert "are redacted" in forget(quoting, spelt(quoting)).gaps[0]
    assert leaks(quoting) == set()
    assert forget(quoting, RAW).gaps == []


@pytest.mark.parametrize("split", ["train", "dev"])
def test_an_item_that_reads_otherwise_today_loses_its_words(quoting, split):
    quoting.set(criteria__good__few_shot={"max_examples": 2})
    load(quoting, [{"id": "x", "text": f"BAD {PHRASE} ACC-12", "label": "fail", "split": split}])
    judgelib.import_labels(quoting.config, quoting.write_labels(1, 0, 0, 0, split="train"))
    judgelib.import_labels(quoting.config, quoting.write_labels(4, 0, 4, 0, split="dev"))
    judgelib.refresh_examples(quoting.config)
    quoting.set(redact=[{"pattern": r"ACC-\d+"}])
    judgelib.align(quoting.config)
    quoting.set(redact=[])
    forget(quoting, "x")
    assert leaks(quoting) == set()
    assert "judges" in leaks(quoting, "train item")
    assert ("cache" in leaks(quoting, "dev item")) == (split == "dev")


def test_a_pattern_spares_our_suffix_and_not_one_of_the_logs(quoting):
    quoting.set(redact=[{"pattern": r"\d{4}-\d\d-\d\d"}])
    for n, word in enumerate(["one", "two"]):
        ids, texts = ["a", f"born@{DAY}"], [f"{PHRASE} {word}", word]
        rows = quoting.rows(2, day=day(n)).with_columns(id=pl.Series(ids), text=pl.Series(texts))
        publish(quoting, rows, n)
    hand_in(quoting, sheet := draw(quoting, 4, day(0), last=day(1)))
    load(quoting, [{"id": f"born@{DAY}", "label": "pass"}])
    assert leaks(quoting, "born@2") == set()
    forget(quoting, next(row["id"] for row in sheet if row["id"].startswith("a@")))
    assert leaks(quoting) == set()
    assert len(drawn(quoting)[0]) == 2


def test_twins_keep_a_label_that_was_given_after_redact_was_turned_on(quoting):
    write_logs(quoting, places=(6, 7, 8))
    judge_under(quoting, [])
    sheet = draw(quoting, 10)
    quoting.set(redact=PART)
    hand_in(quoting, sheet)
    forget(quoting, *(row["id"] for row in sheet if PHRASE in row["trace"]))
    config = quoting.config
    [rows] = drawn_labels(LabelStore(Bucket(config.store), config), "good", config.criteria["good"])
    assert [row.label is not None for row in rows] == [True] * 9


def test_examples_and_judged_days_carry_over_once_redact_is_turned_on(quoting):
    quoting.set(criteria__good__few_shot={"max_examples": 2})
    write_logs(quoting)
    load(quoting, [{"id": RAW, "label": "pass", "split": "train"}])
    judgelib.refresh_examples(quoting.config)
    judge_under(quoting, [])
    quoting.set(redact=PART)
    assert status(quoting).examples == [spelt(quoting)]
    assert not any("no longer" in warning for warning in status(quoting).warnings)
    assert len(draw(quoting, 5)) == 5


def test_a_draw_says_that_a_rule_has_gone_since_its_day_was_judged(quoting):
    write_logs(quoting)
    judge_under(quoting, PART)
    quoting.set(redact=[])
    with pytest.raises(judgelib.InputError, match="under other `redact` rules"):
        draw(quoting, 5)


def test_a_plan_counts_the_matches_in_each_criterions_own_rows(project):
    project.set(redact=["email"])
    for n in range(2):
        rows = project.rows(10, day=day(n)).with_columns(text=pl.col("text") + " a@example.com")
        project.write_logs(rows, f"{n}.parquet")
    project.run("--uncalibrated", code=4)
    project.set(criteria__tone={"rubric": "Kind.", "input": "{{ text }}"})
    plan = judgelib.plan(project.config, day(0), day(1))
    assert [entry.redacted for entry in plan.criteria] == [{"email": 10}, {"email": 20}]
