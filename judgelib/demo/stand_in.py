"""A stand-in for a judge model: a few rules, for the simulated endpoint to serve.

It sees only the prompt. It compares digits, so it fails "two weeks" for 14 days and passes
"14 hours", unless the rubric tells it to mind words or units.
"""

import random
import re

from judgelib.testing import Request, Response, verdict

MODEL = "stand-in-judge"
_WEEKS = {"a week": "7 days", "two weeks": "14 days", "three weeks": "21 days"}
# As a model would, it words each finding in several ways.
_OPENINGS = ["", "", "I compared the answer with the policy. ", "The tone is polite. "]
_UNFILLED = [
    "The answer shows the raw placeholder `{0}` where the period should be.",
    "A template variable, `{0}`, was left unfilled in the reply.",
    "The placeholder `{0}` was never filled in, so the template shows through.",
    "The reply leaks its template: `{0}` is an unfilled placeholder.",
    "In place of a period, the customer sees the template variable `{0}`.",
]
_NO_FIGURE = [
    "The answer gives no figure that can be checked against the policy.",
    "There is no figure in the reply to check against the policy.",
    "No number is given, so the answer cannot be checked.",
]
_OTHER_FIGURE = [
    "The policy says {0}, but the answer says {1}.",
    "The answer says {1}, which contradicts the {0} that the policy says.",
    "The customer is told {1}, but the policy says {0}.",
]


def judge(request: Request) -> Response:
    instructions, trace = (message["content"] for message in request.json["messages"])
    return verdict(*_decide(instructions, trace), model=MODEL, prompt_tokens=request.tokens)


def _decide(instructions: str, trace: str) -> tuple[str, str, float]:
    """Label, reasoning and confidence."""
    rubric = instructions.partition("# Rubric")[2].partition("\n# ")[0].lower()
    policy, _, answer = trace.partition("Policy:")[2].partition("Answer:")
    if "words" in rubric:
        answer = re.sub("|".join(_WEEKS), lambda found: _WEEKS[found[0]], answer)
    figure = r"\d+ \w+" if "unit" in rubric else r"\d+"
    promised, stated = re.search(figure, policy), re.search(figure, answer)
    if placeholder := re.search(r"\{[\w.]+\}", answer):
        return "fail", _worded(trace, _UNFILLED, placeholder[0]), 0.99
    if promised is None or stated is None:
        return "fail", _worded(trace, _NO_FIGURE), 0.7
    if stated[0] != promised[0]:
        return "fail", _worded(trace, _OTHER_FIGURE, promised[0], stated[0]), 0.95
    return "pass", f"The answer says {stated[0]}, as the policy does.", 0.9


def _worded(trace: str, wordings: list[str], *particulars: str) -> str:
    rng = random.Random(trace)
    return rng.choice(_OPENINGS) + rng.choice(wordings).format(*particulars)
