"""Model calls as conversations, in which a turn is shown once however often it is sent again."""

from collections import Counter
from itertools import groupby, takewhile
from typing import NamedTuple

from judgelib.judge.parts import Line
from judgelib.judge.spans.calls import Calls
from judgelib.judge.spans.messages import CONTEXT, said_in
from judgelib.judge.spans.script import Conversation, Key, Script, key_of, said_by
from judgelib.judge.spans.span import is_given
from judgelib.judge.spans.tree import Node
from judgelib.judge.transcript import Turn

_INSTRUCTING = ("system", "developer", CONTEXT)
_DISTINCTIVE = 40  # characters of a reply that no other conversation would give by chance


class Said(NamedTuple):
    """One line. Lines are compared, not turns, since a history may omit or regroup some."""

    turn: Turn
    line: Line
    key: Key


class History:
    """Adds model calls to a script, in order."""

    def __init__(self, script: Script, calls: Calls) -> None:
        self._script, self._calls = script, calls
        self._speakers: dict[Key, Conversation] = {}  # where each reply was last given
        self._exchanges: set[tuple[Key | None, Key]] = set()  # each reply, after what it answered
        self._instructed: dict[tuple[Key, ...], Conversation] = {}
        self._unanswered: dict[tuple[Key, ...], Conversation] = {}  # by all that the call was sent

    def add_call(self, node: Node) -> Conversation:
        turns = said_in(node.span.input, "user")
        system = list(takewhile(lambda turn: turn.role in _INSTRUCTING, turns))
        sent, reply = _lines(turns[len(system) :]), _lines(said_in(node.span.output, "assistant"))
        if _is_echoed(sent, reply):
            reply = reply[len(sent) :]
        request = _keys(_lines(turns))
        conversation = self._unanswered.pop(request, None) or self._ask(node, system, sent)
        self._show(node.closes, reply, conversation, is_history=False)
        self._note_replies(sent, reply, conversation)
        if not reply:  # so that a retry adds only its answer
            self._unanswered[request] = conversation
            if is_given(node.span.output) and not node.span.error:
                self._script.add(node.closes, said_by("assistant", "[empty reply]"), conversation)
        return conversation

    def add_unseen(self, moment: float, turns: list[Turn]) -> None:
        """Messages that a span holds, but for those that are shown."""
        lines = _lines(turns)
        unseen = [said for said, is_old in zip(lines, self._old(lines), strict=True) if not is_old]
        self._show(moment, unseen, None, is_history=True, known=len(unseen))

    def add_message(self, moment: float, turns: list[Turn]) -> None:
        self._show(moment, _lines(turns), None, is_history=False)

    def _ask(self, node: Node, system: list[Turn], sent: list[Said]) -> Conversation:
        """Show what is new in a request: all after the last reply in it that is shown already."""
        is_old = self._old(sent)
        known = self._known(sent, is_old)
        conversation = self._conversation(node, system, sent, known)
        missed = [said for said, old in zip(sent[:known], is_old, strict=False) if not old]
        self._show(node.opens, missed + sent[known:], conversation, True, known=len(missed))
        return conversation

    def _old(self, lines: list[Said]) -> list[bool]:
        """The third "yes" of a history is new if only two are shown."""
        counts: Counter[Key] = Counter()
        found = []
        for said in lines:
            counts[said.key] += 1
            found.append(counts[said.key] <= self._script.counts[said.key])
        return found

    def _known(self, sent: list[Said], is_old: list[bool]) -> int:
        known, asked = 0, None
        for n, (turn, _, key) in enumerate(sent):
            if turn.role != "assistant":
                asked = key
            elif is_old[n] and key in self._speakers:
                is_sure = asked is None or len(key[1]) > _DISTINCTIVE
                known = n + 1 if is_sure or (asked, key) in self._exchanges else known
        return known

    def _conversation(
        self, node: Node, system: list[Turn], sent: list[Said], known: int
    ) -> Conversation:
        instructions, origin = _keys(_lines(system)), ""
        if known:
            last = sent[known - 1].key
            earlier = self._speakers[last]
            is_latest = last in earlier.last_reply
            if is_latest and (earlier.place, earlier.system) == (node.place, instructions):
                return earlier
            point = "" if is_latest else "an earlier turn of "
            origin = f"goes on from {point}conversation {earlier.number}"
        elif sent and sent[0].line.kind == "result":  # the provider keeps the history
            call = self._calls.with_id(sent[0].line.call_id)
            if call and call.conversation and instructions in ((), call.conversation.system):
                return call.conversation
        conversations = self._script.conversations
        conversations.append(new := Conversation(len(conversations) + 1, node.place, instructions))
        new.origin = origin
        if system and (first := self._instructed.setdefault(instructions, new)) is not new:
            system = [said_by("system", f"[as in conversation {first.number}]")]
        for turn in system:
            self._script.add(node.opens, turn, new)
        return new

    def _show(
        self,
        moment: float,
        lines: list[Said],
        conversation: Conversation | None,
        is_history: bool,
        known: int = 0,
    ) -> None:
        """Among the first `known` lines, a second result for a call is the first one, cut down."""
        for _, group in groupby(enumerate(lines), lambda pair: id(pair[1].turn)):
            numbered = list(group)
            n, (turn, first, _) = numbered[0]
            if first.kind != "result":
                own = [
                    self._calls.made(line, moment, conversation, is_history=is_history)
                    if line.kind == "call"
                    else line
                    for _, (_, line, _) in numbered
                ]
                self._script.add(moment, turn._replace(lines=own), conversation)
            elif not (call := self._calls.answered_by(first, conversation)):
                self._script.add(moment, said_by(turn.speaker, first.text), conversation)
            elif not call.result or (n >= known and call.result.lines[0].text != first.text):
                self._script.add(moment, self._calls.answer(call, first.text), conversation)

    def _note_replies(
        self, sent: list[Said], reply: list[Said], conversation: Conversation
    ) -> None:
        asked = None
        for turn, _, key in sent + reply:
            if turn.role != "assistant":
                asked = key
            else:
                self._exchanges.add((asked, key))
                self._speakers.setdefault(key, conversation)
        if reply:
            conversation.last_reply = list(_keys(reply))
            self._speakers |= dict.fromkeys(conversation.last_reply, conversation)


def _lines(turns: list[Turn]) -> list[Said]:
    return [Said(turn, line, key_of(turn, line)) for turn in turns for line in turn.lines]


def _keys(lines: list[Said]) -> tuple[Key, ...]:
    return tuple(said.key for said in lines)


def _is_echoed(sent: list[Said], reply: list[Said]) -> bool:
    """An agent's output is often its whole state."""
    return len(reply) > len(sent) and _keys(reply[: len(sent)]) == _keys(sent)
