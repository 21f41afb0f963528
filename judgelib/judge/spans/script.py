"""The turns of a transcript as they are gathered, and their writing out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from judgelib.judge.parts import Line
from judgelib.judge.transcript import Turn, tie_results

type Key = tuple[str, str]  # a role, and a line in it


def key_of(turn: Turn, line: Line) -> Key:
    return turn.role, line.text.strip()


def said_by(speaker: str, *texts: str) -> Turn:
    return Turn(speaker.partition(" ")[0], speaker, [Line(text) for text in texts])


@dataclass(eq=False)
class Conversation:
    """Model calls of which each is given the last one's reply."""

    number: int
    place: str
    system: tuple[Key, ...]
    origin: str = ""  # where its history is shown, if in another
    last_reply: list[Key] = field(default_factory=list)
    gives_output: bool = False

    def heading(self) -> str:
        facts = [f"conversation {self.number}", self.place and f"in {self.place}", self.origin]
        facts.append("gives the output" if self.gives_output else "")
        return f"[{', '.join(filter(None, facts))}]"


class Entry(NamedTuple):
    """A turn, at a moment of the tree's clock."""

    moment: float
    turn: Turn
    conversation: Conversation | None


class Script:
    """What is shown so far."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.conversations: list[Conversation] = []
        self.counts: Counter[Key] = Counter()

    def add(self, moment: float, turn: Turn, conversation: Conversation | None = None) -> None:
        if turn.lines:
            self.entries.append(Entry(moment, turn, conversation))
            self.counts.update(key_of(turn, line) for line in turn.lines)

    def turns(self) -> list[Turn]:
        """In order, with headings if there are several conversations, and calls counted from 1."""
        turns: list[Turn] = []
        numbers: dict[str, str] = {}
        begun: set[Conversation] = set()
        current = None
        for _, turn, conversation in sorted(self.entries, key=lambda entry: entry.moment):
            if conversation and conversation is not current and len(self.conversations) > 1:
                resumed = f"[conversation {conversation.number}, continued]"
                turns.append(
                    said_by("", resumed if conversation in begun else conversation.heading())
                )
                begun.add(current := conversation)
            for line in turn.lines:
                if line.kind == "call":
                    numbers[line.call_id] = str(len(numbers) + 1)
            lines = [line._replace(call_id=numbers.get(line.call_id, "")) for line in turn.lines]
            turns.append(turn._replace(lines=lines))
        return tie_results(turns)
