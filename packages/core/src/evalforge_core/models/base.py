"""The base class and common types of the stored models."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

Direction = Literal["higher", "lower", "neutral"]
# Not a `Field`: pydantic 2.11 would share it, with one field's default, among all that use it.
Name = Annotated[str, StringConstraints(min_length=1)]


class Model(BaseModel):
    # A command uses few of the models, so each is built on first use.
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True
    )
