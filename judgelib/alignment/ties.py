"""What tied dev items could do to a judge's figures. Having no label, they are in none."""

from collections.abc import Mapping, Sequence

from judgelib.choices import Choices
from judgelib.config.criterion import Criterion
from judgelib.labels.records import Vote


def settled(
    votes: Mapping[str, Sequence[Vote]], judged: Mapping[str, str], criterion: Criterion
) -> tuple[dict[str, str], dict[str, str]]:
    """Of the labels voted for each judged item: the worst for the judge, and the best."""
    choices, scale, worst, best = Choices(criterion.labels), criterion.scale, {}, {}

    def distance(label: str, verdict: str) -> tuple[bool, bool, float]:
        sides = criterion.side_of(label), criterion.side_of(verdict)
        is_disputed = (label in criterion.applicable) != (verdict in criterion.applicable)
        steps = abs(scale[label] - scale[verdict]) if {label, verdict} <= scale.keys() else 0
        return set(sides) == {"pass", "fail"}, is_disputed, steps or label != verdict

    for id_, verdict in judged.items():
        voted = filter(None, (choices.match(vote.label or "") for vote in votes[id_]))
        ranked = sorted((distance(label, verdict), label) for label in voted)
        best[id_], worst[id_] = ranked[0][1], ranked[-1][1]
    return worst, best
