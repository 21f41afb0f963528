from dataclasses import replace
from random import Random

from judgelib.alignment.history import DevVerdict, History, TriedJudge
from judgelib.alignment.report_service import Reports
from judgelib.alignment.report_types import DevItem
from judgelib.alignment.scores import advice, next_step, score
from judgelib.labels.records import Draw, DrawnRow, LabelChange, Vote
from judgelib.labels.shared import SharedLabels
from tests.labels.bench import DAY, NAME, Bench


def test_a_server_reports_what_a_new_process_does_as_labels_and_versions_change(tmp_path):
    bench, random = Bench(tmp_path), Random(0)
    bench.label(range(12), "dev")
    shared, ids = SharedLabels(bench.config), [f"t{number:04}" for number in range(12)]
    kept, labels = Reports(bench.config, shared), ["pass", "fail", None]
    for step in range(40):
        if step % 10 == 0:  # the first version comes round again, with other verdicts
            said = {id_: random.choice(labels) for id_ in ids[1:]}
            verdicts = {
                i: DevVerdict("judged" if x else "refused", x, 1, "") for i, x in said.items()
            }
            tried = TriedJudge(f"v_{step % 30}", "", "", verdicts)
            History(bench.store).add({NAME: tried}, None)
        who, label = random.choice(["unnamed", "a"]), random.choice(labels)
        vote = Vote(criterion=NAME, id=random.choice(ids), annotator=who, label=label)
        with shared.open() as store:
            rows = [DrawnRow(store.items[id_], step / 7 + 1) for id_ in random.sample(ids, 2)]
            draw = Draw("d", NAME, "dev", DAY, DAY, "", 2, rows, {})
            store.record(LabelChange(votes=[vote], draws=[draw] if step % 3 else []))
        assert kept.report(baseline="v_0") == Reports(bench.config).report(baseline="v_0")


def test_a_tenth_misjudged_is_not_over_a_tenth_and_few_items_are_called_few(tmp_path):
    criterion, labels = Bench(tmp_path).config.criteria[NAME], {"a": "pass", "b": "fail"}
    found = replace(score(labels, labels, {}, criterion, 0.95), misjudged_applicability=0.1)
    assert next_step([found], criterion) == "ready"
    assert "few items" in advice("ready", found, is_configured=True)
    sure = replace(found, tpr_interval=(0.9, 1), tnr_interval=(0.85, 1))
    assert "few items" not in advice("ready", sure, is_configured=True)


def test_an_excerpt_has_whole_words_and_no_system_prompt():
    text = f"Chat:\nsystem: {'policy ' * 100}\n\nuser: {'question ' * 50}\n\nassistant: Goodbye."
    words = set(DevItem("a", text, []).excerpt.split())
    assert words == {"Chat:", "user:", "question", "[...]", "assistant:", "Goodbye."}
