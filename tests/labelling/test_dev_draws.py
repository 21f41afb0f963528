import polars as pl
import pytest

import judgelib
from judgelib.errors import InputError
from tests.conftest import day
from tests.labelling.drawing import draw, drawn, hand_in, items_in, load, publish, sample
from tests.web.site import Labeller, serving


def ids(project, *splits):
    return {item.id for split in splits for item in items_in(project, split)}


def test_half_are_the_judges_fails_and_a_quarter_go_to_train(project):
    publish(project, 600)
    rows = draw(project, 100, purpose="dev")
    assert sum("BAD" in row["trace"] for row in rows) == pytest.approx(50, abs=6)
    gained = hand_in(project, rows).splits["good"]
    assert gained == pytest.approx({"train": 25, "dev": 75, "test": 0}, abs=1)
    assert drawn(project) == []


def test_no_row_is_held_out_or_related_to_one(project):
    project.set(logs__cluster="user")
    logs = publish(project, project.rows(400).with_columns(user=pl.int_range(400) // 2))
    user = dict(logs.select("id", "user").rows())
    tests = [{"id": id_, "label": "pass"} for id_ in logs["id"][::10]]
    load(project, tests, split="test")
    held_out = {user[row["id"]] for row in tests + draw(project, 60)}
    rows = draw(project, 100, purpose="dev")
    assert len(rows) == 100
    assert held_out.isdisjoint(user[row["id"]] for row in rows)


def test_a_period_that_is_wholly_held_out_is_refused(project):
    publish(project, 20)
    draw(project, 20)
    with pytest.raises(InputError, match="none may go to dev"):
        draw(project, 10, purpose="dev")


def test_a_row_that_is_held_out_before_it_is_labelled_counts_in_no_split(project):
    publish(project, 100)
    for_dev, held_out = draw(project, 40, purpose="dev"), draw(project, 40)
    hand_in(project, for_dev)
    apart = {row["id"] for row in for_dev} - {row["id"] for row in held_out}
    assert len(apart) < 40
    assert ids(project, "train", "dev", "test") == apart


def test_an_id_that_is_stored_for_another_day_keeps_its_item(project):
    for offset in 0, 1:
        rows = project.rows(10, day=day(offset)).with_columns(id=pl.format("r{}", pl.int_range(10)))
        publish(project, rows, offset)
        hand_in(project, draw(project, 10, day(offset), purpose="dev"))
    assert len({i.fields["text"] for s in ("train", "dev") for i in items_in(project, s)}) == 20


def test_labels_from_the_page_go_to_train_and_dev_in_inline_mode_too(project):
    publish(project, 100)
    project.set(inline={"enabled": True})
    sample(project, 12, purpose="dev")
    with serving(project.config) as url, Labeller(url, "a", "dev", "good") as labeller:
        while id_ := labeller.look():
            labeller.do("save", id=id_, label="pass")
    assert (len(ids(project, "train")), len(ids(project, "dev"))) == (3, 9)


def test_align_weights_drawn_items_back_to_the_judges_true_rates(project):
    """The simulated judge has a TPR of 0.9 and a TNR of 0.7, on traffic of which 85% passes."""
    kinds = ["fine good"] * 153 + ["BAD good"] * 17 + ["BAD poor"] * 21 + ["fine poor"] * 9
    texts = [f"{kind} {n}" for n, kind in enumerate(kinds * 15)]
    publish(project, project.rows(3000).with_columns(text=pl.Series(texts)))
    rows = draw(project, 1000, purpose="dev")
    hand_in(project, rows, lambda text: "pass" if "good" in text else "fail")
    found = judgelib.align(project.config).per_schema["good"]
    passes, fails = found.confusion["pass"], found.confusion["fail"]
    assert passes["pass"] / sum(passes.values()) < 0.73
    assert fails["fail"] / sum(fails.values()) > 0.87
    assert (found.tpr, found.tnr) == (pytest.approx(0.9, abs=0.015), pytest.approx(0.7, abs=0.07))
    assert found.tnr_interval[0] < 0.7 < found.tnr_interval[1]
    assert found.agreement_rate == pytest.approx(0.87, abs=0.02)
    assert found.n == sum(passes.values()) + sum(fails.values()) == len(ids(project, "dev"))


def test_a_repeated_text_weighs_as_much_as_all_its_rows(project):
    is_canned = pl.int_range(400) >= 200
    text = pl.when(is_canned).then(pl.lit("BAD canned")).otherwise("text")
    publish(project, project.rows(400, bad=0).with_columns(text=text))
    load(project, [{"id": "own", "text": "BAD canned", "label": "pass", "split": "dev"}])
    hand_in(project, draw(project, 60, purpose="dev"), split="dev")
    assert judgelib.align(project.config).per_schema["good"].tpr == pytest.approx(0.5, abs=0.08)


def test_align_with_no_labels_points_to_a_draw(project):
    assert "labels sample CONFIG --for dev" in project.cli("align", code=2).stderr
