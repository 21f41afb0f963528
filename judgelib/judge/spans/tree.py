"""A trace's spans in the order of its tree, each with what lies around and within it."""

from collections import defaultdict
from dataclasses import dataclass, field

from judgelib.judge.spans.span import Span


@dataclass(eq=False)
class Node:
    """A span in its place. It opens before all that is within it, and closes after."""

    span: Span
    parent: Node | None
    opens: float
    closes: float = 0
    place: str = ""  # the nearest agent or tool around it
    is_enclosed: bool = False  # by a span with an input or an output
    holds_content: bool = False
    holds_model: bool = False
    inner_errors: set[str] = field(default_factory=set)  # of the nearest spans within that failed

    @property
    def is_model_call(self) -> bool:
        """Two libraries may each trace one call. The inner span is nearer to what was sent."""
        return self.span.kind == "model" and self.span.has_content and not self.holds_model


def in_order(spans: list[Span]) -> list[Node]:
    """Work that ran in parallel comes one branch after another. Evaluations are left out."""
    known = {span.id for span in spans if span.id}
    children = defaultdict(list)
    for span in spans:
        children[span.parent].append(span)
    nodes: list[Node] = []
    visited: set[Span] = set()
    clock = 0
    # After the roots come any spans whose parents form a ring.
    for root in [span for span in spans if span.parent not in known] + spans:
        waiting: list[tuple[Span, Node | None] | Node] = [(root, None)]
        while waiting:
            step, clock = waiting.pop(), clock + 1
            if isinstance(step, Node):
                _close(step, clock)
            elif step[0] not in visited:
                node = _open(*step, clock)
                visited.add(node.span)
                inner = children.pop(node.span.id, []) if node.span.id else []
                waiting += [node, *((span, node) for span in reversed(inner))]
                nodes.append(node)
    return [node for node in nodes if node.span.kind != "evaluation"]


def _open(span: Span, parent: Node | None, clock: int) -> Node:
    node = Node(span, parent, clock)
    if parent:
        around = parent.span
        is_place = around.kind in ("agent", "tool") and around.name
        node.place = f"{around.kind} {around.name}" if is_place else parent.place
        node.is_enclosed = parent.is_enclosed or around.has_content
        span.kind = "evaluation" if around.kind == "evaluation" else span.kind
    if span.kind in ("evaluation", "plumbing"):
        span.input = span.output = None
    return node


def _close(node: Node, clock: int) -> None:
    node.closes = clock
    if (parent := node.parent) and node.span.kind != "evaluation":
        parent.holds_content |= node.holds_content or node.span.has_content
        parent.holds_model |= node.holds_model or node.is_model_call
        is_shown = node.span.error and node.span.kind != "plumbing"
        parent.inner_errors |= {node.span.error} if is_shown else node.inner_errors
