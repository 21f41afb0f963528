"""What every section of the config is made of."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Text = Annotated[str, Field(pattern=r"\S")]
Share = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[list[Text], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Section(BaseModel):
    """A group of config keys, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
