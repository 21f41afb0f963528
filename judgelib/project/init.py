"""Writing a first config for some logs."""

import json
import keyword
import os
import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from pydantic import ValidationError

from judgelib.config.endpoint import Endpoint
from judgelib.errors import InputError
from judgelib.judge.price import find_price
from judgelib.judge.providers import find_provider
from judgelib.project.proposal import Proposal
from judgelib.project.propose import propose

LOCAL_URL, LOCAL_MODEL = "http://localhost:11434/v1", "llama3.2"
OPENAI_URL = "https://api.openai.com/v1"
_JINJA_WORDS = {"true", "false", "none", "self", "loop", "row", "range", "namespace"}
_CONFIG = """\
# The columns below are guesses from the logs. `judgelib plan` shows the prompt that they give.
# Then `run --uncalibrated`, `labels sample`, fill in the sheet, `labels import`, and `run` again.
logs:
  path: {path}
  id: {id}
  time: {time}
  timezone: UTC  # where a day begins
{more_logs}\
  segments: {segments}  # one breakdown for each column
  {cluster}  # rows that share it are not independent

# Taken out before the judge, the store or a labeller sees it.
redact: [secret]  # add any of: email, phone, card, {{pattern: 'ACC-\\d+'}}

store: store/  # labels, cache and metrics: a folder, s3://, gs:// or az://

endpoint:
  base_url: {base_url}  # any OpenAI-compatible route
  model: {model}
  {key}  # the name of a variable, never the key
  # params: {{temperature: 0}}  # sent as given
  # rpm: 5000  # learned from replies if absent

criteria:
  quality:  # one judge for each failure mode
    # Say what a pass is, as you would to a colleague.
    # Once you have labels, follow an edit with `judgelib calibrate` and a backfill of their days.
    rubric: |
      Label 'pass' only if the response is correct and answers what was asked.
    input: |
{input}
    labels: [pass, fail]  # or classes, or a scale such as [1, 2, 3, 4, 5]
    # not_applicable: [n/a]  # add it to `labels` too; such rows neither pass nor fail

sample: auto  # just enough rows for an interval within 5% of judging them all; or `all`

budget:  # for each run
  max_calls: 25000
  {max_usd}

alerts:  # each makes a run exit with 4; remove the section to have none
  drop: true  # the rate fell by more than days ordinarily differ
  # floor: 0.8  # the whole interval is under this rate
  # webhook_env: JUDGE_WEBHOOK  # the variable that holds a Slack, Teams or Google Chat URL
"""


def init(
    logs: str | Path,
    path: str | Path = "judgelib.yaml",
    *,
    base_url: str | None = None,
    model: str | None = None,
    day: date | None = None,
) -> Proposal:
    """Write a commented config. With only a model it is OpenAI's; with neither, a local Ollama.

    `day` dates all the rows of a fixed data set.
    """
    path, logs = Path(path), str(logs)
    if base_url and not model:
        raise InputError("--base-url needs --model as well.")
    try:
        default_url = OPENAI_URL if model else LOCAL_URL
        endpoint = Endpoint(base_url=base_url or default_url, model=model or LOCAL_MODEL)
    except ValidationError as error:
        raise InputError(f"--base-url: {error.errors()[0]['msg']}.") from None
    found = propose(logs, day)
    key = find_provider(None, endpoint.base_url).key_variable
    is_kept = "://" in logs or Path(logs).is_absolute()
    text = _CONFIG.format(
        path=_quoted(logs if is_kept else os.path.relpath(logs, path.parent)),
        id=_quoted(found.id),
        time=_quoted(found.time),
        more_logs="".join(f"  {line}\n" for line in _more_logs(found)),
        segments=_listed(found.segments),
        cluster=f"cluster: {_quoted(found.cluster)}" if found.cluster else "# cluster: session_id",
        base_url=_quoted(endpoint.base_url),
        model=_quoted(endpoint.model),
        key=f"api_key_env: {key}" if key else "# api_key_env: JUDGE_API_KEY",
        input="\n".join(f"      {line}" for line in _template(found)),
        max_usd="max_usd: 20" if find_price(endpoint) else "# max_usd: 20  # needs endpoint.price",
    )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Name another with --out."
        ) from None
    return found


def _more_logs(found: Proposal) -> Iterator[str]:
    if found.derive:
        yield "derive:  # every row counts as of this day"
        yield from (f"  {name}: {_quoted(sql)}" for name, sql in found.derive.items())
    if found.where:
        yield f"where: {_quoted(found.where)}  # other rows are no part of the traffic"
    if group := found.group:
        yield f"group:  # {found.source}: the rows that share an id are one trace"
        yield f"  order_by: {_listed(group['order_by'])}"
        if "row_id" in group:
            yield f"  row_id: {_quoted(group['row_id'])}  # so that a second copy does not count"
        if "where" in group:
            yield "  # Only traces with such a row are part of the traffic."
            yield f"  where: {_quoted(group['where'])}"
    if found.version:
        yield f"version: {_quoted(found.version)}  # the copy with the highest counts"


def _template(found: Proposal) -> list[str]:
    if found.group:
        return ["{{ rows | transcript }}"]
    return [_line(name, name in found.json_text) for name in found.text]


def _listed(names: list[str]) -> str:
    return f"[{', '.join(map(_quoted, names))}]"


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w./-]*", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _line(name: str, holds_json: bool) -> str:
    is_bare = name.isidentifier() and not keyword.iskeyword(name) and name not in _JINJA_WORDS
    value = name if is_bare else f"row[{json.dumps(name, ensure_ascii=False)}]"
    caption = re.sub(r"[\W_]+", " ", name).strip().capitalize() or "Text"
    return f"{caption}: {{{{ {value}{' | fromjson' if holds_json else ''} }}}}"
