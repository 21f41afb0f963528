"""A conversation as a page shows it: a block for each thing said, tool call and result."""

import re
from typing import Literal, NamedTuple

from judgelib.judge.parts import Line, joined_text
from judgelib.judge.transcript import Turn

type Kind = Literal["user", "assistant", "system", "call", "result", "other", "text", "raw"]
type JudgeSees = Literal["", "all", "part", "none", "unknown"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "agent", "bot", "output"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "retrieval"), "result"),
}
# As `tie_results` writes them, which it does only to lines that are calls and results.
_CALL = re.compile(
    r"\[calls (?P<tool>[^({]{1,200})\((?P<text>.*)\)(?: with id (?P<id>[^()]+))?\]", re.DOTALL
)
_RESULT = re.compile(
    r"(?:\[answers call (?P<id>[^]]+)\] ?)?"
    r"(?P<wrapped>\[tool result(?> from (?P<tool>.{1,200}?): |: ))?(?P<text>.*)(?(wrapped)\])",
    re.DOTALL,
)


class Block(NamedTuple):
    """Something said, a call's arguments, a result, or a column that is no conversation."""

    kind: Kind
    speaker: str
    text: str
    start: int = 0  # in its column's text
    tool: str = ""
    call_id: str = ""  # only where order alone does not tie a result to its call
    seen: JudgeSees = ""  # by the judge; "" if it sees the whole trace
    seen_spans: tuple[tuple[int, int], ...] = ()  # of the text, where it sees only some
    logged: str = ""  # where that is not the text, as with escapes

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def blocks_of(turns: list[Turn]) -> list[Block]:
    """Each knows its place in the text that `as_text` makes of the turns."""
    blocks, start = [], 0
    for turn in turns:
        start += len(turn.speaker) + 2 if turn.speaker else 0
        blocks += _turn_blocks(turn, start)
        start += len(joined_text(turn.lines)) + 2
    return _with_tool_names(blocks)


def _turn_blocks(turn: Turn, start: int) -> list[Block]:
    is_answer = bool(turn.lines) and _is_heading(turn.lines[0])
    kind = "result" if is_answer else _KINDS.get(turn.role.lower(), "other")
    empty, blocks, place = Block(kind, turn.speaker, "", start), [], start
    if is_answer or turn.role in ("tool", "function"):
        tool = turn.speaker.removeprefix(turn.role)[2:-1]
        empty = empty._replace(speaker="tool", tool=tool)
    for n, line in enumerate(turn.lines):
        if n == 0 and is_answer:
            empty = empty._replace(call_id=_step(line, empty).call_id)
        elif line.kind != "text":
            blocks.append(_step(line, empty._replace(start=place)))
        elif line.text:
            blocks.append(empty._replace(text=line.text, start=place))
        place += len(line.text) + 1 if line.text else 0
    return blocks or [empty]


def _is_heading(line: Line) -> bool:
    """Whether it only says that the rest of its message is a result."""
    found = line.kind == "result" and _RESULT.fullmatch(line.text)
    return bool(found and not found["text"] and not found["wrapped"])


def _step(line: Line, empty: Block) -> Block:
    if line.kind == "call":
        block, found = empty._replace(kind="call"), _CALL.fullmatch(line.text)
    else:
        block, found = empty._replace(kind="result", speaker="tool"), _RESULT.fullmatch(line.text)
    if not found:
        return block._replace(text=line.text)
    return block._replace(
        text=found["text"],
        start=block.start + found.start("text"),
        tool=found["tool"] or block.tool,
        call_id=found["id"] or "",
    )


def _with_tool_names(blocks: list[Block]) -> list[Block]:
    """Most formats name a tool only in its call."""
    tools: dict[str, str] = {}
    waiting: list[str] = []
    for n, block in enumerate(blocks):
        if block.kind == "call":
            tools[block.call_id] = block.tool
            waiting.append(block.tool)
        elif block.kind == "result" and block.speaker == "tool":
            only = waiting[0] if len(waiting) == 1 else ""
            tool = tools.get(block.call_id, "") if block.call_id else only
            blocks[n], waiting = block._replace(tool=block.tool or tool), []
    return blocks
