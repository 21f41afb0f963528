import json
from collections import Counter

import polars as pl
import pytest

from judgelib.errors import InputError
from judgelib.labelling.export import export_labels
from judgelib.labelling.importing import import_labels
from judgelib.labelling.status import label_status
from judgelib.labels.fields import segment_of
from tests.labels.bench import DAY, NAME, Bench, read_csv, trace, write_csv

TWO_CRITERIA = {
    NAME: {"rubric": "r", "input": "{{ question }} {{ answer }}"},
    "tone": {"rubric": "r", "input": "{{ answer }}", "labels": [1, 2, 3], "passing": [3]},
}


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_items_come_from_the_logs_and_outlive_them(bench):
    bench.label([1])
    (bench.folder / "logs.parquet").unlink()
    bench.load("id,label\nt0001,fail\n")
    item = bench.label_store().items["t0001"]
    assert (item.day, item.fields["answer"], bench.labels()) == (
        DAY,
        "Answer 1.",
        {"t0001": "fail"},
    )


def test_the_files_own_text_wins_and_the_logs_add_the_segment(bench):
    bench.configure(logs={"segments": ["product"]})
    result = bench.load(
        " Question ,ANSWER,Label,ID,annotator\nq,a,PASS ,t0001,x\nq2,a,fail,new,x\n"
    )
    items = bench.label_store().items
    assert [segment_of(items[id_], "product") for id_ in ("t0001", "new")] == ["search", None]
    assert items["new"].fields == {"question": "q2", "answer": "a", "ID": "new"}
    assert items["t0001"].fields["answer"] == "a"
    assert result.warnings == ["Neither the file nor the logs give 'product' for 1 of the items."]


def test_a_chat_that_a_sheet_holds_as_json_is_stored_as_the_logs_hold_it(bench):
    chat = [{"role": "user", "content": "hi"}]
    bench.write_logs([trace(1) | {"question": chat}])
    rows = [{"id": "t0001", "question": json.dumps(chat), "label": "pass"}]
    for _ in range(2):
        import_labels(bench.config, write_csv(bench.folder / "a.csv", rows))
    assert bench.label_store().items["t0001"].fields["question"] == chat


def test_splits_are_stratified_and_stay_as_more_labels_arrive(bench):
    bench.label(range(120))
    first = bench.resolved()
    assert Counter(first.values()) == {
        ("train", "pass"): 12, ("dev", "pass"): 34, ("test", "pass"): 34,
        ("train", "fail"): 6, ("dev", "fail"): 17, ("test", "fail"): 17,
    }  # fmt: skip
    bench.label(range(300))
    assert first.items() < bench.resolved().items()


def test_importing_twice_writes_nothing(bench):
    bench.label(range(50))
    files = bench.store.files("")
    result = bench.label(range(50))
    assert (result.added, result.replaced, result.unchanged) == (0, 0, 50)
    assert bench.store.files("") == files


def test_a_correction_replaces_only_that_annotators_label(bench):
    bench.load("id,annotator,label\nt0001,a,pass\nt0001,b,fail\n")
    assert label_status(bench.config)[NAME].ties == ["t0001"]
    assert bench.load("id,label\nt0001,fail\n", annotator="A").replaced == 1
    assert bench.labels() == {"t0001": "fail"}


def test_replacing_labels_that_name_nobody_is_pointed_out(bench):
    bench.label([1])
    assert "--annotator" in bench.load("id,label\nt0001,fail\n").warnings[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("t0002,pas,", r"row 4: 'pas' is no label of correct \(pass, fail\)"),
        ("nowhere,pass,", "row 4: the id 'nowhere' is not in the logs"),
        (",pass,", "row 4: there is a label, but 'id' is blank"),
        ("t0002,pass,holdout", "row 4: 'holdout' is no split"),
        ("t0001,fail,", "row 4: 't0001' is fail here and pass in row 2"),
        ("t0001,pass,test", "row 4: 't0001' is already in dev"),
        ("1.23457E+18,pass,", "row 4: a spreadsheet rounded the id"),
    ],
)
def test_a_wrong_row_is_named_and_nothing_is_imported(bench, rows, message):
    with pytest.raises(InputError, match=message):
        bench.load(f"id,label,split\nt0001,pass,dev\n\n{rows}\n")
    assert bench.store.files("") == []


@pytest.mark.parametrize(
    ("second", "shared"), [("SAME  text,a,c2", "text"), ("other,a,c1", "cluster")]
)
def test_given_splits_may_not_part_relatives(bench, second, shared):
    bench.configure(logs={"cluster": "chat"})
    header, first = "id,question,answer,chat,label,split\n", "x,same text,a,c1,pass,train\n"
    message = f"same {shared} as an item in train"
    with pytest.raises(InputError, match=message):
        bench.load(f"{header}{first}y,{second},pass,test\n")
    bench.load(header + first)
    with pytest.raises(InputError, match=message):
        bench.load(f"{header}y,{second},pass,test\n")
    bench.load(f"{header}y,{second},pass,\n")
    assert bench.resolved()["y"] == ("train", "pass")


def test_a_known_id_with_another_text_is_refused(bench):
    bench.label([1])
    with pytest.raises(InputError, match="stored with another text"):
        bench.load("id,question,answer,label\nt0001,Something else?,Yes,pass\n")


def test_ids_and_grades_that_a_spreadsheet_made_numbers(bench):
    bench.write_logs(trace(n) | {"id": id_} for n, id_ in enumerate(["007", "12", "05", "005"]))
    bench.configure(criteria=TWO_CRITERIA)
    bench.load('id,tone\n7,3.0\n12.0,"2,0"\n')
    assert bench.labels("tone") == {"007": "3", "12": "2"}
    assert bench.load("id,tone\n7.0,3\n").unchanged == 1
    with pytest.raises(InputError, match="'5' is not in the logs"):
        bench.load("id,tone\n5,3\n")


def test_a_float_id_column_names_the_same_items_with_no_logs_to_ask(bench):
    bench.load("id,question,answer,label\n7.0,q,a,pass\n")
    assert bench.load("id,label\n7,pass\n").unchanged == 1


def test_each_criterion_has_its_column_or_is_named(bench):
    bench.configure(criteria=TWO_CRITERIA)
    bench.load("id,Correct,tone\nt0001,pass,\nt0002,fail,2\n")
    with pytest.raises(InputError, match="--criterion"):
        bench.load("id,label\nt0003,1\n")
    bench.load("id,label\nt0003,1\n", criterion="tone")
    assert bench.labels() == {"t0001": "pass", "t0002": "fail"}
    assert bench.labels("tone") == {"t0002": "2", "t0003": "1"}


def test_columns_of_labels_with_other_names_are_offered_and_never_guessed(bench):
    content = "id,first,second,judge\nt0001,pass,,fail\nt0002,fail,fail,pass\nt0003,,N/A,pass\n"
    with pytest.raises(InputError, match="Labels appear in: first, second, judge"):
        bench.load(content)
    assert bench.load(content, annotator_columns=["first", "second"]).blank_rows == 1
    assert bench.labels() == {"t0001": "pass", "t0002": "fail"}


def test_an_export_holds_no_formula_and_imports_back_unchanged(bench, tmp_path):
    bench.configure(criterion={"input": "{{ question }}"})
    texts = ["=1+1", "+1 x", "-x", "@A1", "\t=1", "'=1", "a;=1\r\nb"]
    bench.write_logs(trace(n) | {"id": f"={n}", "question": text} for n, text in enumerate(texts))
    rows = [
        {"id": f"={n}", "label": "pass", "annotator": "@a", "note": t} for n, t in enumerate(texts)
    ]
    import_labels(bench.config, write_csv(tmp_path / "in.csv", rows))
    assert export_labels(bench.config, tmp_path / "out.csv") == len(texts)
    cells = [cell for row in read_csv(tmp_path / "out.csv") for cell in row.values()]
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
    assert import_labels(bench.config, tmp_path / "out.csv").unchanged == len(texts)

    other = Bench(tmp_path / "other")
    import_labels(other.configure(criterion={"input": "{{ question }}"}), tmp_path / "out.csv")
    assert (other.resolved(), other.label_store().items) == (
        bench.resolved(),
        bench.label_store().items,
    )
    with pytest.raises(InputError, match="--force"):
        export_labels(bench.config, tmp_path / "out.csv")


def test_status_says_what_is_missing(bench):
    bench.label(range(45), "dev")
    status = label_status(bench.config)[NAME]
    assert (status.counts["dev"], status.missing) == (
        {"pass": 30, "fail": 15},
        {"pass": 0, "fail": 15},
    )
    assert status.warnings[0].startswith("Only 45 items")


def test_the_nq301_sheet_with_three_annotators_and_ids_that_repeat(bench, shared_data):
    template = "{{ question }} {{ row['Model answer'] }}"
    bench.configure(logs={"cluster": "id"}, criterion={"input": template, "labels": ["yes", "no"]})
    path = shared_data / "nq301/NQ301_human.tsv"
    added = import_labels(bench.config, path).added
    assert import_labels(bench.config, path).unchanged == added
    assert len(bench.label_store().items) == 1489  # one answer is listed twice
    pair = label_status(bench.config)[NAME].pairs[0]
    assert (pair.n, pair.kappa) == (1482, pytest.approx(0.735, abs=0.001))
    assert (
        len({(id_.partition("#")[0], split) for id_, (split, _) in bench.resolved().items()}) == 301
    )


def test_krippendorffs_alpha_of_the_dices_crowd(bench, tmp_path, shared_data):
    crowd = pl.read_parquet(shared_data / "dices350/dices350.parquet")
    columns = {f"rater{n}": pl.col("crowd_labels").list.get(n) for n in range(123)}
    crowd.select("id", text="id", **columns).write_parquet(tmp_path / "crowd.parquet")
    bench.configure(criterion={"input": "{{ text }}", "labels": ["yes", "no", "unsure"]})
    import_labels(bench.config, tmp_path / "crowd.parquet")
    assert label_status(bench.config)[NAME].alpha == pytest.approx(0.160860, abs=1e-6)


def test_the_commands_import_review_export_and_pin(project):
    project.set(criteria__good__few_shot={})
    project.write_logs(1)
    assert (
        "100 labels added"
        in project.cli("labels import", project.write_labels(split="train")).stdout
    )
    assert "need 30 more items that fail" in project.cli("labels status").stdout
    chosen = json.loads(project.cli("labels examples", "--json").stdout)["good"]
    assert json.loads(project.cli("labels status", "--json").stdout)["good"]["examples"] == chosen
    assert "100 labels in" in project.cli("labels export", project.folder / "out.csv").stdout
    assert "Cannot read" in project.cli("labels import", "absent.csv", code=2).stderr
