"""The forms that `redact` takes in a config."""

import pytest

from judgelib.judge.prompt import Judge


def version(project, rules):
    project.set(redact=rules)
    return Judge.from_config(project.config, "good").version


def test_order_case_and_repeats_make_no_new_judge(project):
    assert version(project, "Email") == version(project, ["email", "EMAIL"]) != version(project, [])
    assert version(project, "card, email") == version(project, ["email", "card"])
    own = {"pattern": "a+"}
    assert version(project, [own, "card"]) == version(project, ["card", own])
    assert version(project, own) != version(project, {"pattern": "b+"})


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("emails", "'email'"),
        ({"patern": "a"}, "no other key"),
        ({"pattern": "(Bluebird"}, "missing )"),
        ({"pattern": "(?<=Bluebird)b"}, "no lookahead"),
        ({"pattern": r"(a)\1"}, "backreferences"),
        ({"pattern": r"\d*"}, "empty string"),
        ({"pattern": r"a|\b"}, "empty string"),
        ({"pattern": r"a\Cb"}, "half a character"),
        ({"pattern": "\bword"}, "single quotes"),
    ],
)
def test_a_bad_rule_is_refused_with_the_fix(project, server, rule, advice):
    project.set(redact=["card", rule])
    output = project.cli("run", code=2).output
    assert advice in " ".join(output.split())
    assert "redact.1" in output
    assert "Bluebird" not in output
    assert not server.requests
