"""Every config key. A key's docstring, or else its section's, is its entry in the reference."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from judgelib.choices import Choices, spelling
from judgelib.config.headers import named_headers, plain_headers
from judgelib.config.logs import Logs
from judgelib.config.redact import Rules
from judgelib.config.section import AnyCase, Names, Section, Text
from judgelib.errors import InputError, suggest

_OBVIOUS_PASSES = {"pass", "yes", "true", "correct"}
_RESERVED_PARAMS = {"model", "messages", "response_format", "stream"}
# The keys of the common endpoint that hold only at its address, and only for its model there.
_OF_THE_ADDRESS = ("provider", "api_key_env", "headers", "headers_env", "max_concurrency")
_OF_THE_MODEL = ("price", "rpm", "tpm", "revision", "batch_model", "batch_queue_tokens")


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name) or (len(name) > 30 and not name.isupper()):
        # The value may be a secret, so it is not repeated.
        raise ValueError("give the name of an environment variable, never the secret itself")
    return name


def _file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise ValueError("a criterion's name becomes a file name: use letters, digits, _ . and -")
    return name


def _function_name(name: str) -> str:
    module, _, function = name.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise ValueError("write it as module:name, such as checks:is_valid_json")
    if module.endswith(".py"):
        raise ValueError("name the module without .py")
    return name


def _are_numbers(labels: list[str]) -> bool:
    return all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", label) for label in labels)


Share = Annotated[float, Field(ge=0, le=1)]
Variable = Annotated[str, AfterValidator(_variable_name)]
ProviderName = Literal["openai", "azure", "anthropic", "gemini", "ollama", "vllm", "generic"]


class Price(Section):
    """What a model's tokens cost."""

    input: Annotated[float, Field(ge=0)]
    """Dollars for a million prompt tokens."""
    output: Annotated[float, Field(ge=0)]
    """Dollars for a million completion tokens."""
    cached_input: Annotated[float, Field(ge=0)] | None = None
    """Dollars for a million prompt tokens read from the provider's cache; `input` if absent."""


class Endpoint(Section):
    """The judge model and its limits."""

    base_url: Text
    """The OpenAI-compatible route, such as `https://api.openai.com/v1`."""
    model: Text
    """The judge model. Prefer a dated snapshot to an alias."""
    provider: Annotated[ProviderName, AnyCase] | None = None
    """Whose quirks apply. Taken from `base_url` if absent."""
    api_key_env: Variable | None = None
    """The variable that holds the key. A hosted provider's usual one if absent."""
    headers: Annotated[dict[str, Text], AfterValidator(plain_headers), Field(repr=False)] = {}
    """Headers to send with every request, such as a gateway's. A secret is refused here."""
    headers_env: Annotated[dict[str, Variable], AfterValidator(named_headers)] = {}
    """Headers whose values are secret, each with the variable that holds its value."""
    params: dict[str, JsonValue] = {}
    """Request parameters, sent as given. No sampling parameter is sent unasked."""
    revision: str = ""
    """Any text, as part of the judge version. Change it when an alias moves to a new model."""
    reply_format: Annotated[Literal["json_schema", "text"], AnyCase] = "json_schema"
    """`text` sends no `response_format`, for a server that refuses it."""
    rpm: PositiveFloat | None = None
    """Requests a minute, for the whole cluster. Learned from replies if absent."""
    tpm: PositiveFloat | None = None
    """Tokens a minute, for the whole cluster. Learned from replies if absent."""
    max_concurrency: PositiveInt = 4096
    """A ceiling on calls in flight to each model. The job finds the level that it needs."""
    timeout: PositiveFloat = 300
    """Seconds allowed for one whole request."""
    max_outage: PositiveFloat = 60
    """Seconds of nothing but failures before the job stops with exit 3."""
    price: Price | None = None
    """The model's price. Taken from genai-prices if absent."""
    batch_model: Text | None = None
    """The deployment of the same model that `--batch` uses, on Azure. No part of the version."""
    batch_queue_tokens: PositiveInt | None = None
    """The Batch API's queued-token quota. Found from refusals if absent."""

    @property
    def has_authorization(self) -> bool:
        """Whether a header of its own takes the place of the key."""
        return "authorization" in map(str.lower, (*self.headers, *self.headers_env))

    @field_validator("base_url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must begin with http:// or https:// and name a host")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("must hold no user, password or query; a key goes in api_key_env")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("params")
    @classmethod
    def _not_ours(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(_RESERVED_PARAMS & params.keys()):
            raise ValueError(f"judgelib sets {taken[0]!r} itself; remove it")
        return params

    @model_validator(mode="after")
    def _each_header_once(self) -> Self:
        names = [name.lower() for name in (*self.headers, *self.headers_env)]
        if len(set(names)) < len(names):
            raise ValueError("a header is named twice in `headers` and `headers_env`")
        if self.has_authorization and self.api_key_env:
            raise ValueError("`api_key_env` sets the Authorization header too; remove one of them")
        return self


class OwnEndpoint(Endpoint):
    """Some keys of an endpoint, to go over those of the common one."""

    base_url: Text = ""
    model: Text = ""

    def over(self, common: Endpoint | None) -> Endpoint:
        return Endpoint(**self.inherited(common), **self.model_dump(exclude_unset=True))

    def inherited(self, common: Endpoint | None) -> dict[str, Any]:
        if common is None:
            return {}
        is_elsewhere = self.base_url not in ("", common.base_url)
        is_another = is_elsewhere or self.model not in ("", common.model)
        dropped = _OF_THE_ADDRESS * is_elsewhere + _OF_THE_MODEL * is_another
        return common.model_dump(exclude={*dropped, *self.model_fields_set})


class FewShot(Section):
    """How the prompt's examples are chosen."""

    max_examples: PositiveInt = 4
    """The most examples in the prompt, balanced over labels and taken from the train split."""
    min_agreement: Share = 0.8
    """The least share of an item's annotators who must agree on it."""


class Truncate(Section):
    """How long inputs are cut."""

    max_chars: Annotated[int, Field(ge=100)]
    """Longer inputs are cut to this many characters, and the cut is marked."""
    keep: Annotated[Literal["start", "end", "ends"], AnyCase] = "ends"
    """Which part stays. `ends` cuts the middle."""


class Criterion(Section):
    """One question that the judge is asked about each row."""

    rubric: Text = ""
    """What the judge is asked. Plain text, never a template. Required unless `function` is set."""
    function: Annotated[str, AfterValidator(_function_name)] | None = None
    """A [Python function](functions.md) that judges in place of a model, as `module:name`."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 10
    """Seconds that `function` may take over one row."""
    endpoint: OwnEndpoint | None = None
    """Any keys of `endpoint`, to [override](providers.md#several-endpoints) for this criterion."""
    input: Text
    """What the judge is shown: sandboxed Jinja over the row's columns."""
    labels: Annotated[list[Text], Field(min_length=2)] = ["pass", "fail"]
    """Any single choice: binary, categories or likert."""
    passing: Names = []
    """The labels that pass; else pass, yes, true or correct. Optional for three labels or more."""
    not_applicable: Names = []
    """Labels that mean the question does not apply. Such rows leave the rate's denominator."""
    ordered: bool | None = None
    """Whether the labels are a scale, with a mean and a median vote. By default, if numbers."""
    best: Text | None = None
    """The label at a scale's top. A scale of words needs either this or `passing`."""
    few_shot: FewShot | None = None
    """Labelled examples in the prompt. Off if absent."""
    truncate: Truncate | None = None
    """How to cut long inputs. If absent, nothing is cut."""
    _folder: Path | None = None

    @property
    def folder(self) -> Path | None:
        """The config file's, in which the module of `function` is looked for first."""
        return self._folder

    @property
    def truth(self) -> tuple[str, ...]:
        """The labels of a function's False and True, if two apply: yes, or else the pass."""
        labels = self.applicable
        trues = [label for label in labels if spelling(label) in _OBVIOUS_PASSES] or self.passing
        return tuple(sorted(labels, key=trues[0].__eq__)) if trues and len(labels) == 2 else ()

    def side_of(self, label: str) -> Literal["pass", "fail"] | None:
        """None if the label is not applicable, or nothing passes."""
        if not self.passing or label in self.not_applicable:
            return None
        return "pass" if label in self.passing else "fail"

    @property
    def applicable(self) -> list[str]:
        return [label for label in self.labels if label not in self.not_applicable]

    @property
    def scale(self) -> dict[str, float]:
        """If `ordered`, each applicable label's value, lowest first: its number, or its place.

        Words rise towards `best`, or else towards `passing`, whichever way they are listed.
        """
        labels = self.applicable if self.ordered else []
        if _are_numbers(labels):
            return {label: float(label) for label in sorted(labels, key=float)}
        top = [self.best] if self.best else self.passing
        if 2 * sum(map(labels.index, top)) < len(top) * (len(labels) - 1):
            labels.reverse()
        return {label: float(place) for place, label in enumerate(labels, 1)}

    @property
    def upper_side(self) -> list[str]:
        """`passing`, or else a scale's upper half or the first half of the categories.

        It is for what needs two sides, such as a sample's size. It is never shown as a pass rate.
        """
        best_first = list(reversed(self.scale)) or self.applicable
        half = best_first[: len(best_first) // 2]
        return self.passing or [label for label in self.labels if label in half]

    @model_validator(mode="after")
    def _one_kind_of_judge(self) -> Self:
        if bool(self.rubric) == bool(self.function):
            raise ValueError("give either `rubric` or `function`")
        if self.function and (self.endpoint or self.few_shot):
            raise ValueError("a `function` calls no model, so remove `endpoint` and `few_shot`")
        if self.rubric and self.timeout != Criterion.model_fields["timeout"].default:
            raise ValueError("`timeout` is for a `function`. For a model, set endpoint.timeout")
        return self

    @model_validator(mode="after")
    def _settle_labels(self) -> Self:
        if len({spelling(label) for label in self.labels}) < len(self.labels):
            raise ValueError("labels must differ by more than letter case")
        self.not_applicable = self._among_labels("not_applicable", self.not_applicable)
        applicable = [label for label in self.labels if label not in self.not_applicable]
        if len(applicable) < 2:
            raise ValueError("`not_applicable` must leave two labels or more")
        obvious = [label for label in applicable if spelling(label) in _OBVIOUS_PASSES]
        if not self.passing and (obvious[1:] or (not obvious and len(self.labels) == 2)):
            raise ValueError("add `passing`, the list of labels that count as a pass")
        self.passing = self._among_labels("passing", self.passing or obvious)
        if both := [label for label in self.passing if label in self.not_applicable]:
            raise ValueError(f"{both[0]!r} is in both `passing` and `not_applicable`")
        if self.passing == applicable:
            raise ValueError("`passing` holds every label, so nothing could fail")
        if self.ordered is None:
            are_numbers = all(re.fullmatch(r"-?[\d.]+", label) for label in applicable)
            self.ordered = are_numbers or bool(self.best)
        return self

    @model_validator(mode="after")
    def _settle_direction(self) -> Self:
        labels = self.applicable
        if not self.best:
            if self.ordered and not self.passing and not _are_numbers(labels):
                raise ValueError(
                    f"say which end of the scale is better: add `best: {labels[-1]}` or "
                    f"`best: {labels[0]}`"
                )
            return self
        [self.best] = self._among_labels("best", [self.best])
        if not self.ordered:
            raise ValueError("`best` is for a scale. Remove it, or `ordered: false`")
        if _are_numbers(labels):
            if self.best != max(labels, key=float):
                raise ValueError(
                    "best: a higher mean counts as better. Where low numbers are, list them in "
                    "`passing`, and remove `best`"
                )
        elif self.best not in (labels[0], labels[-1]):
            raise ValueError(f"best: name an end of the scale, {labels[0]!r} or {labels[-1]!r}")
        if self.passing and self.best not in self.passing:
            raise ValueError(f"best: {self.best!r} is not in `passing`")
        return self

    def _among_labels(self, key: str, names: list[str]) -> list[str]:
        """As `labels` spells and orders them."""
        matched = {name: Choices(self.labels).match(name) for name in names}
        for name, label in matched.items():
            if label is None:
                raise ValueError(f"{key}: {name!r} is no label. {suggest(name, self.labels)}")
        return [label for label in self.labels if label in matched.values()]


class Sample(Section):
    """How many of a day's rows are judged."""

    rows: PositiveInt | None = None
    """Judge this many rows a day."""
    fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    """Judge this share of the rows."""

    @model_validator(mode="after")
    def _one_of(self) -> Self:
        if (self.rows is None) == (self.fraction is None):
            raise ValueError("give either `rows` or `fraction`")
        return self


class Budget(Section):
    """Caps for each run. Reaching one stops the run with exit 3."""

    max_usd: Annotated[float, Field(ge=0)] | None = None
    """The most dollars that one run may spend. Calls get an output cap where that takes one."""
    max_calls: Annotated[int, Field(ge=0)] | None = None
    """The most requests that one run may send, retries included."""


class Statistics(Section):
    """How intervals are computed."""

    confidence: Annotated[float, Field(ge=0.5, le=0.999)] = 0.95
    """The level of every interval."""
    method: Annotated[Literal["bootstrap", "lang-reiczigel"], AnyCase] = "bootstrap"
    """The interval of the overall row. Segments always pool partially."""
    seed: Annotated[int, Field(ge=0)] = 0
    """The seed of the draws."""
    label_days: Annotated[int, Field(ge=0, le=3660)] = 90
    """How far from a day its labels may lie, by the dates of their rows."""
    target_width: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The interval width that `plan` and `calibrate` give advice for."""


class Cache(Section):
    """How stored verdicts are found."""

    lookback_days: Annotated[int, Field(ge=0, le=366)] = 7
    """How many days on either side are searched for a verdict on the same text."""


class Alerts(Section):
    """When a run alerts, and where the alert is sent."""

    floor: Share | None = None
    """Alert when the whole interval is under this rate."""
    drop: bool = True
    """Alert when the rate falls by more than days ordinarily differ, as a `drop` or a `mix`."""
    max_width: Share | None = None
    """Alert when the overall interval is wider than this."""
    max_unjudged: Share = 0.05
    """Alert when more than this share of the sampled rows is unjudged."""
    max_calibration_days: PositiveInt = 90
    """Alert when the newest labelled row is older than this."""
    drift: bool = True
    """Alert when `drift` finds that the judge has moved."""
    webhook: Text | None = None
    """A URL that is sent each run's alerts as JSON."""
    webhook_env: Variable | None = None
    """The variable that holds that URL, where it is a secret."""
    webhook_format: Annotated[Literal["auto", "json", "teams", "google-chat"], AnyCase] = "auto"
    """The body: `json` (Slack too), `teams` or `google-chat`. `auto` goes by the URL."""


class Inline(Section):
    """The judge's verdict beside the item being labelled."""

    enabled: bool = False
    """Show the judge's verdict on the labelling page, for train and dev items."""
    criteria: Names = []
    """The criteria to show it for. All if absent."""
    compute_on_demand: bool = False
    """Call the judge for an item that has no cached verdict."""


class Config(Section):
    """A whole config file, checked."""

    logs: Logs
    store: Text
    """Where labels, cache, calibrations, runs and metrics are kept: a folder or an object store."""
    redact: Rules = []
    """What is taken out of traces before the key, the call, the store and the labelling page."""
    endpoint: Endpoint | None = None
    """The judge model and its limits. Required unless each criterion has its own, or a function."""
    criteria: Annotated[
        dict[Annotated[str, AfterValidator(_file_name)], Criterion], Field(min_length=1)
    ]
    """One judge for each failure mode, by name."""
    sample: Literal["all", "auto"] | Sample = "all"
    """Which rows are judged. `auto` takes just enough to come within 5% of the full width."""
    budget: Budget = Field(default_factory=Budget)
    statistics: Statistics = Field(default_factory=Statistics)
    cache: Cache = Field(default_factory=Cache)
    alerts: Alerts | None = None
    """What makes a run exit with 4. Off if absent; `alerts: {}` takes the defaults."""
    inline: Inline = Field(default_factory=Inline)

    @field_validator("sample", mode="before")
    @classmethod
    def _sample_form(cls, value: Any) -> Any:
        # Choosing the branch here keeps the error to the one that the user meant.
        if isinstance(value, dict | Sample):
            return Sample.model_validate(value)
        if str(value).lower() not in ("all", "auto"):
            raise ValueError("must be all, auto, {rows: N} or {fraction: F}")
        return str(value).lower()

    @model_validator(mode="after")
    def _inline_criteria_exist(self) -> Self:
        for name in self.inline.criteria:
            self.criterion(name)
        return self

    @model_validator(mode="after")
    def _floor_has_a_rate(self) -> Self:
        has_floor = self.alerts and self.alerts.floor is not None
        if has_floor and not any(criterion.passing for criterion in self.criteria.values()):
            raise ValueError(
                "alerts.floor: it is a pass rate, and no criterion has one. Add `passing`, or "
                "remove the floor"
            )
        return self

    @model_validator(mode="after")
    def _criteria_have_endpoints(self) -> Self:
        for name, criterion in self.criteria.items():
            own = criterion.endpoint
            if not (criterion.function or self.endpoint or (own and own.base_url and own.model)):
                raise ValueError(
                    f"endpoint: this key is required, since criteria.{name} has no `function`, "
                    "nor a `base_url` and a `model` of its own"
                )
            try:
                self.endpoint_of(name)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise ValueError(f"criteria.{name}.endpoint: {problem}") from None
        return self

    def endpoint_of(self, name: str) -> Endpoint | None:
        """The endpoint that judges a criterion; None where a function does."""
        criterion = self.criterion(name)
        if criterion.function:
            return None
        return criterion.endpoint.over(self.endpoint) if criterion.endpoint else self.endpoint

    def with_own_keys(self, name: str, advice: str) -> str:
        """Advice on `endpoint.KEY`, pointed at a criterion's own key where it inherits none."""
        own = self.criteria[name].endpoint if name in self.criteria else None
        keys = Endpoint.model_fields.keys() - own.inherited(self.endpoint) if own else ()
        return re.sub(
            r"(?<![\w./-])endpoint\.(\w+)",
            lambda key: f"criteria.{name}.{key[0]}" if key[1] in keys else key[0],
            advice,
        )

    def criterion(self, name: str) -> Criterion:
        if name not in self.criteria:
            raise InputError(f"There is no criterion {name!r}. {suggest(name, self.criteria)}")
        return self.criteria[name]
