"""The application's own spans, which mostly repeat what the model calls within them hold."""

from collections.abc import Callable
from typing import Any

from judgelib.judge.json_text import decoded
from judgelib.judge.parts import is_filled
from judgelib.judge.spans.history import History
from judgelib.judge.spans.messages import take_messages
from judgelib.judge.spans.script import Script, said_by
from judgelib.judge.spans.tree import Node
from judgelib.judge.spans.values import (
    canonical,
    is_bookkeeping,
    is_never_an_answer,
    is_prose,
    leaves,
    pruned,
)

_QUOTABLE = 20  # a shorter text may be part of a longer one by chance
_MOST_SEARCHES = 200  # each reads the whole transcript; past these, a quoted text is shown again


class Steps:
    """Adds what is not yet shown, once the model calls and tools of a trace are in the script."""

    def __init__(self, script: Script, history: History, others: list[Any]) -> None:
        self._script, self._history, self._searches = script, history, 0
        lines = [line for entry in script.entries for line in entry.turn.lines]
        self._whole = "\n".join([line.text for line in lines])
        self._shown = {line.text.strip() for line in lines} | {line.tool for line in lines}
        self._shown.update(leaves([others, [[line.text, line.payload] for line in lines]]))
        self._givers = {
            text: conversation
            for conversation in script.conversations
            for _, reply in conversation.last_reply
            for text in (reply, *leaves(reply))
        }

    def add_outermost(self, node: Node) -> None:
        """What the application was asked, and what it finally gave, which may be no model's."""
        self._add_rest(node.opens, "input", node.span.input, self._is_new)
        turns, rest = take_messages(node.span.output)
        given = [line.text.strip() for turn in turns[-1:] for line in turn.lines]
        for text in [*given, *leaves(pruned(rest, is_filled))]:
            if text in self._givers:
                self._givers[text].gives_output = True
        if isinstance(rest, str) and rest.strip() not in self._givers:
            self._script.add(node.closes, said_by("output", decoded(rest)))
            self._shown.update(leaves(rest))
        else:
            self._add_rest(node.closes, "output", node.span.output, self._is_not_shown)

    def add_innermost(self, nodes: list[Node]) -> None:
        """Such as guardrails, and look-ups that are not marked as tools. They may well recur."""
        shown = [self._add_step(node) for node in nodes]
        self._shown.update(leaves(shown))

    def _add_step(self, node: Node) -> list[Any]:
        sides = {}
        for side, value in (("input", node.span.input), ("output", node.span.output)):
            turns, rest = take_messages(value)
            self._history.add_unseen(node.opens, turns)
            sides[side] = _own(rest, is_filled, has_turns=bool(turns))
        if _own(list(sides.values()), self._is_new) is not None:
            texts = [f"[{side}: {canonical(v)}]" for side, v in sides.items() if v is not None]
            self._script.add(node.opens, said_by(_speaker("step", node), *texts))
        return list(sides.values())

    def add_between(self, node: Node) -> None:
        """These hold a framework's state, of which only words can be something that was said."""

        def is_kept(value: Any) -> bool:
            return is_prose(value) and self._is_new(value)

        self._add_rest(node.opens, _speaker("input", node), node.span.input, is_kept)
        self._add_rest(node.closes, _speaker("output", node), node.span.output, is_kept)

    def _add_rest(
        self, moment: float, speaker: str, value: Any, is_kept: Callable[[Any], bool]
    ) -> None:
        turns, rest = take_messages(value)
        self._history.add_unseen(moment, turns)
        if (new := _own(rest, is_kept, has_turns=bool(turns))) is not None:
            is_whole = not turns and new == _own(rest, is_filled)
            speaker = speaker if is_whole else f"further {speaker}"
            self._script.add(moment, said_by(speaker, canonical(new)))
            self._shown.update(leaves(new))

    def _is_not_shown(self, value: Any) -> bool:
        return decoded(value).strip() not in self._shown

    def _is_new(self, value: Any) -> bool:
        """Nor is it part of a longer text, as a question is of the prompt that was made from it."""
        text = decoded(value).strip()
        if text not in self._shown and len(text) >= _QUOTABLE and self._searches < _MOST_SEARCHES:
            self._searches += 1
            return text not in self._whole
        return text not in self._shown


def _own(value: Any, is_kept: Callable[[Any], bool], *, has_turns: bool = False) -> Any:
    """What lies beside messages is a provider's. Anything else is the application's own."""
    return pruned(value, is_kept, is_bookkeeping if has_turns else is_never_an_answer)


def _speaker(word: str, node: Node) -> str:
    return f"{word} ({node.span.name})" if node.span.name else word
