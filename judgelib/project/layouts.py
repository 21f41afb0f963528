"""Recognising logs in which several rows make a trace, and the columns that say how."""

from dataclasses import dataclass, field

from judgelib.judge.spans import langfuse, langsmith, otel, plain
from judgelib.judge.spans.span import KINDS, Row, plain_name
from judgelib.project.flat_rows import FlatRows, in_sql
from judgelib.project.trace_columns import is_verdict, trace_columns

_ATTRIBUTE = r"((span)?attributes\.)?"
_RESOURCE = r"(resource\.?(attributes\.?)?)?"
_CONVERSATION_IDS = tuple(
    f"{word}_id" for word in ("conversation", "thread", "chat", "dialogue", "dialog", "session")
)
_STARTS = ("start_time", "start_time_unix_nano", "started_at", "start", "timestamp", "time")
_TURN_NUMBERS = (
    *("message_index", "turn_index", "turn_number", "sequence_number", "sequence", "seq"),
    *("position", "index", "idx", "turn", "step", "order"),
)
_PEOPLE = {"user", "human", "customer", "client", "visitor"}
_MACHINES = {"assistant", "ai", "bot", "agent", "model", "gpt", "chatbot"}
_OTHER_ROLES = {"system", "developer", "tool", "function"}


@dataclass(frozen=True)
class Layout:
    """How some logs hold their traces. Without `time`, it is guessed as for any logs."""

    source: str
    id: str
    time: str | None
    row_id: str | None = None
    ties: list[str] = field(default_factory=list)  # what orders the rows after their time
    has_model_call: str | None = None  # SQL
    version: str | None = None
    cluster: str | None = None
    segments: list[str | None] = field(default_factory=list)
    environment: str | None = None  # where the tool has a name of its own for it


def may_hold_traces(columns: list[str]) -> bool:
    """From names alone, which spares ordinary logs a closer look."""
    marks = ("trace_id", "context", "context.trace_id", "trace", "observations", "bookmarked")
    wanted = map(plain_name, (*marks, "html_path", "run_type", *_CONVERSATION_IDS))
    return not set(wanted).isdisjoint(map(plain_name, columns))


def recognise(found: FlatRows) -> Layout | None:
    readers = (_langsmith, _langfuse_traces, _langfuse, _otel, _messages, _spans)
    return next(filter(None, (reader(found) for reader in readers)), None)


def _langsmith(found: FlatRows) -> Layout | None:
    if not langsmith.is_run(found.any_row) or not (trace := found.column("trace_id")):
        return None
    metadata = r"(extra\.)?metadata\."
    project = found.find("sessionname", "sessionid")  # LangSmith's word for a project
    return Layout(
        "LangSmith runs",
        trace,
        found.column("start_time"),
        found.column("id"),
        ties=_given(found.column("dotted_order") or found.column("id")),
        version=found.column("end_time"),  # a run that is exported while it runs has none
        cluster=found.find(*(f"{metadata}{w}id" for w in ("thread", "session", "conversation"))),
        segments=[found.find("name"), found.find(f"{metadata}lsmodelname")],
        environment=project if project and len(found.distinct(project)) > 1 else None,
    )


def _langfuse_traces(found: FlatRows) -> Layout | None:
    if not langfuse.is_trace(found.any_row) or not (trace := found.find(r"(trace\.)?id")):
        return None
    own = r"(trace\.)?"
    return Layout(
        "Langfuse traces",
        trace,
        found.find(f"{own}timestamp"),
        trace,
        version=found.find(f"{own}updatedat"),
        cluster=found.find(f"{own}sessionid"),
        segments=[found.find(f"{own}name"), found.find(f"{own}release")],
    )


def _langfuse(found: FlatRows) -> Layout | None:
    if not langfuse.is_observation(found.any_row) or not (trace := found.column("trace_id")):
        return None
    return Layout(
        "Langfuse observations",
        trace,
        found.column("start_time"),
        found.column("id"),
        ties=_given(found.column("end_time"), found.column("id")),  # its times are milliseconds
        version=found.find("updatedat") or found.column("end_time"),
        cluster=found.find("sessionid"),
        segments=[found.find(name) for name in ("tracename", "(provided)?model(name)?", "release")],
    )


def _otel(found: FlatRows) -> Layout | None:
    if not otel.is_span(found.any_row) or not (trace := found.find(r"(context\.)?traceid")):
        return None
    spans = [span for row in found.rows if (span := otel.read(Row(row)))]
    has_own_text = found.any_row.has(*plain.INPUT, *plain.OUTPUT, *plain.CONTENT)
    if not spans or (has_own_text and not any(span.has_content for span in spans)):
        return None  # a log of requests may borrow a few of the attributes
    source, has_model_call = _convention(found)
    span_id = found.find(r"(context\.)?spanid")
    sessions = (r"genai\.conversation\.id", r"session\.id", r"(.*\.)?(session|thread)id")
    names = (r"genai\.agent\.name", r"genai\.request\.model|llm\.modelname")
    return Layout(
        f"{source} spans",
        trace,
        found.column(*_STARTS),
        span_id,
        ties=_given(span_id),
        has_model_call=has_model_call,
        cluster=found.find(*(f"{_ATTRIBUTE}{name}" for name in sessions)),
        segments=[
            found.find(rf"{_RESOURCE}service\.?name"),
            *(found.find(f"{_ATTRIBUTE}({name})") for name in names),
        ],
    )


def _convention(found: FlatRows) -> tuple[str, str | None]:
    """Its name, and SQL for the spans that follow it. A service's other requests have none."""
    conventions: dict[str, list[str]] = {}

    def add(source: str, name: str | None, test: str) -> None:
        if name:
            conventions.setdefault(source, []).append(f"{in_sql(name)} {test}")

    kind = found.find(rf"{_ATTRIBUTE}openinference\.span\.kind")
    if not kind and (column := found.column("span_kind")) and "LLM" in found.distinct(column):
        kind = column
    add("OpenInference", kind, "IN ('LLM', 'AGENT', 'CHAIN')")
    operations = [
        name
        for pattern in (r"genai\.operation\.name", r"llm\.request\.type")
        if (name := found.find(f"{_ATTRIBUTE}{pattern}"))
    ]
    for name in operations:
        add("OpenTelemetry GenAI", name, "NOT IN ('embeddings', 'embedding', '')")
    marked = {number for name in [*operations, kind] for number in found.values.get(name or "", ())}
    for pattern in (r"genai\.request\.model", r"genai\.input\.messages", r"genai\.system"):
        name = found.find(f"{_ATTRIBUTE}{pattern}")
        if name and not found.values[name].keys() <= marked:  # older spans name no operation
            add("OpenTelemetry GenAI", name, "<> ''")
            marked |= found.values[name].keys()
    add("Langfuse", found.find(rf"{_ATTRIBUTE}langfuse\.observation\.type"), "<> ''")
    tests = [test for own in conventions.values() for test in own]
    return " and ".join(conventions) or "OpenTelemetry GenAI", " OR ".join(tests) or None


def _messages(found: FlatRows) -> Layout | None:
    trace = found.column(*_CONVERSATION_IDS[:-1], "trace_id", "session_id")
    role, content = found.column(*plain.ROLE), found.column(*plain.CONTENT)
    if not (trace and role and content and plain.is_message(found.any_row)):
        return None
    roles = {value.lower() for value in found.distinct(role)}
    if not (roles & _PEOPLE and roles & _MACHINES and roles <= _PEOPLE | _MACHINES | _OTHER_ROLES):
        return None
    shown = {plain_name(name) for name in (role, content, *plain.BESIDE_CONTENT)}
    others = [name for name in found.columns if plain_name(name) not in shown]
    cells = {n: [row.get(n) for row in found.rows] for n in [content, *others] if not is_verdict(n)}
    if trace_columns(cells) != [content] or not _is_shared(found, trace):
        return None  # each row has more to judge than its message
    # A message's id may be random, so the order of the rows is a better guide than it.
    message = found.column("message_id", "id")
    is_own = message and len(found.distinct(message)) > 0.9 * len(found.rows)
    numbers = [name for name in [found.column(*_TURN_NUMBERS), message] if name]
    return Layout(
        "one row for each chat message",
        trace,
        None,
        message if is_own else None,
        ties=[name for name in numbers if all(map(str.isdecimal, found.distinct(name)))][:1],
        cluster=session if (session := found.find("sessionid")) != trace else None,
    )


def _spans(found: FlatRows) -> Layout | None:
    trace, span = found.column("trace_id"), found.column("span_id", "id")
    has_text = found.any_row.has(*plain.INPUT, *plain.OUTPUT)
    if not (trace and span and has_text and _is_shared(found, trace)):
        return None
    # A log of requests may carry the ids of a tracer too. In spans, they lead to other rows.
    parents = found.distinct(found.column(*plain.PARENT) or "")
    kinds = {KINDS.get(word.lower()) for word in found.distinct(found.column(*plain.KIND) or "")}
    if set(parents).isdisjoint(found.distinct(span)) and not {"model", "tool"} <= kinds:
        return None
    return Layout(
        "one row for each span",
        trace,
        found.column(*_STARTS),
        span,
        ties=[span],
        cluster=found.find(*map(plain_name, _CONVERSATION_IDS)),
    )


def _is_shared(found: FlatRows, name: str) -> bool:
    return len(found.distinct(name)) < 0.9 * len(found.values.get(name, ()))


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name]
