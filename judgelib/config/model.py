"""The whole config. A key's docstring, or else its section's, is its entry in the reference."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from judgelib.config.criterion import Criterion
from judgelib.config.endpoint import Endpoint, Variable
from judgelib.config.file import ConfigFile
from judgelib.config.logs import Logs
from judgelib.config.redact import Rules
from judgelib.config.section import AnyCase, Names, Section, Share, Text
from judgelib.errors import InputError, suggest


def _file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise ValueError("a criterion's name becomes a file name: use letters, digits, _ . and -")
    return name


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
    _file: ConfigFile | None = None

    @property
    def file(self) -> ConfigFile | None:
        """None for a config that was made in Python."""
        return self._file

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

    def with_own_path(self, advice: str) -> str:
        """Advice whose commands name this config's file, for a reader who did not type it."""
        path = shlex.quote(str(self.file.path)) if self.file else "CONFIG"
        return re.sub(r"(`judgelib [a-z ]+)CONFIG\b", lambda command: command[1] + path, advice)

    def criterion(self, name: str) -> Criterion:
        if name not in self.criteria:
            raise InputError(f"There is no criterion {name!r}. {suggest(name, self.criteria)}")
        return self.criteria[name]
