"""Following the offered edits to the letter gives the version that was shown."""

import pytest

from judgelib.alignment.adopting import adoption
from judgelib.alignment.history import TriedJudge
from judgelib.alignment.judges import current_judge, save_judge
from judgelib.config import load_config
from judgelib.config.criterion import Criterion
from judgelib.config.endpoint import OwnEndpoint
from judgelib.store.bucket import Bucket

HEAD = "logs: {path: logs/, id: id, time: at}\nstore: store\n"
STYLES = {
    "block": """
endpoint:
    base_url: http://127.0.0.1:9/v1
    model: small   # for now
criteria:
    good:
        rubric: >
            Pass a good
            answer.

        # What it is shown
        input: "{{ text }}"
    kind:
        input: "{{ text }}"
        labels:
        - yes
        - no
        rubric: Be kind.  # and brief
            # a deep comment
# The end""",
    "flow": """
endpoint: {base_url: "http://127.0.0.1:9/v1", model: small, params: {temperature: 0}}
criteria: {good: {rubric: Pass., input: "{{ text }}", truncate: {max_chars: 900}},
  kind: {input: "{{ text }}", labels: [yes, no], rubric: 'Be kind.'}}  # The end
""",
    "anchors": """
endpoint: &common
  base_url: http://127.0.0.1:9/v1
  model: small
  revision: one
criteria:
  good: &good
    rubric: &rubric Pass a good answer.
    input: "{{ text }}"
  kind:
    <<: *good
    endpoint: *common
# The end
""",
}
RUBRICS = [
    "Fail: a hedge, {{ x }}, [this] # or 'that'",
    "First.\n\n  - indented\n---\n# no comment\nkey: value\n...",
    'Trailing  \n\ta tab, "quotes", \\n, \x85, \u2028, \r, \x1b, é, 😀\n \nend',
    "no",
]


def follow(path, replacements):
    """As a person does in an editor: go to the line, find the text, and paste over it."""
    text = path.read_text("utf-8-sig")
    for each in replacements:
        lines = text.split("\n")
        above, rest = lines[: each.line - 1], "\n".join(lines[each.line - 1 :])
        assert 0 <= rest.find(each.old) <= len(lines[each.line - 1])
        text = "\n".join([*above, rest.replace(each.old, each.new, 1)])
    path.write_text(text)


def judges_of(config):
    return {name: current_judge(config, name) for name in config.criteria}


def offer(path, change):
    """The offer for the version that `change` makes of the config, and that version's judges."""
    config, other = load_config(path), load_config(path)
    change(other)
    own, wanted = judges_of(config), judges_of(other)
    for judge in wanted.values():
        save_judge(Bucket(config.store), judge)
    tried = {
        n: TriedJudge(j.version, j.rubric, j.model, {}) for n, j in wanted.items() if j != own[n]
    }
    return adoption(config, tried, own), wanted


def assert_adopted(path, change):
    found, wanted = offer(path, change)
    follow(path, found.replacements)
    assert judges_of(load_config(path)) == wanted
    return found


@pytest.fixture(params=STYLES)
def path(request, tmp_path):
    (path := tmp_path / "judge.yaml").write_text(HEAD + STYLES[request.param])
    return path


@pytest.mark.parametrize("rubric", RUBRICS, ids=range(len(RUBRICS)))
def test_any_rubric_pastes_into_any_style(path, rubric):
    for name in "kind", "good":
        assert_adopted(
            path, lambda config, name=name: setattr(config.criteria[name], "rubric", rubric)
        )
    assert "# The end" in path.read_text()


@pytest.mark.parametrize("old", ["Old.  # mine", "|  # mine\n      Old # too"])
@pytest.mark.parametrize("new", ["New.", "New\nlines."])
def test_the_comment_beside_a_rubric_stays(tmp_path, old, new):
    text = HEAD + STYLES["anchors"].partition("  kind:")[0]
    (path := tmp_path / "judge.yaml").write_text(text.replace("&rubric Pass a good answer.", old))
    assert_adopted(path, lambda config: setattr(config.criteria["good"], "rubric", new))
    assert ("  # mine\n" in path.read_text(), "too" in path.read_text()) == (True, False)


def test_other_settings_are_put_back_too(path):
    def change(config):
        config.endpoint.model, config.endpoint.params = "large", {"top_p": 1e-5, "stop": ["1"]}
        good, kind = config.criteria.values()
        good.input, good.truncate, good.rubric = "Q: {{ text }}\nA:", None, "Two\nlines"
        kind.rubric = "Another."

    assert "good ran on large" in assert_adopted(path, change).notes[0]


def test_one_criterions_model_leaves_the_others_as_they_are(path):
    def change(config):
        config.criteria["good"].endpoint = OwnEndpoint(model="large")

    assert assert_adopted(path, change).differences["good"][0] == "model"


def test_a_function_and_a_rubric_take_each_others_place(path):
    (path.parent / "checks.py").write_text("def is_good(text): ...")
    rubric = load_config(path).criteria["kind"]
    function = Criterion(function="checks:is_good", input="{{ text }}", timeout=5)
    function._folder = path.parent
    for criterion in function, rubric:
        assert_adopted(path, lambda config, own=criterion: config.criteria.update(kind=own))


def test_a_file_from_windows_keeps_its_comments(tmp_path):
    text = (HEAD + STYLES["block"]).replace("\n", "\r\n")
    (path := tmp_path / "judge.yaml").write_bytes(text.encode("utf-8-sig"))
    assert_adopted(path, lambda config: setattr(config.criteria["good"], "rubric", "A\nB"))
    assert "        rubric: |-\n          A\n          B\n\n        # What it" in path.read_text()


def test_no_edit_is_offered_that_would_undo_redact_or_miss_the_version(path):
    path.write_text(f"redact: [email]\n{path.read_text()}")

    def change(config):
        config.redact, config.criteria["good"].rubric = [], "Another."

    found, _ = offer(path, change)
    assert (found.differences["good"], found.replacements) == (["rubric", "redact"], [])
