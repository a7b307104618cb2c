"""The base class of every group of settings.

Each stage declares its own group in a `settings.py` that imports nothing heavy, because planning a
run loads them all. A field's docstring becomes its entry in the schema and the manual.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

# `1,000` does not match, because it may mean one or a thousand.
DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(\d{1,2}|\d{4,})")


def _make_absolute_path(value: Any, info: ValidationInfo) -> Any:
    """Resolve a relative path against the directory given as the validation context."""
    if not isinstance(value, str | int | Path):
        return value
    path = Path(os.path.expanduser(str(value)))  # noqa: PTH111 (pathlib's fails on `~$a.xlsx`)
    return path if path.is_absolute() else Path(info.context or "").resolve() / path


Fraction = Annotated[float, Field(ge=0, le=1)]
UserPath = Annotated[Path, BeforeValidator(_make_absolute_path)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _normalise_input(cls, data: Any) -> Any:
        """Accept keys in any letter case, and leave a known key without a value at its default."""
        if not isinstance(data, dict):
            return data
        names = {name.replace("-", "_"): name for name in cls.model_fields}
        values: dict[str, Any] = {}
        for key, value in data.items():
            name = names.get(str(key).lower().replace("-", "_"), str(key))
            if name in values:
                raise ValueError(f"{name} is set twice")
            field = cls.model_fields.get(name)
            if value is not None or not field:
                values[name] = _normalise_value(value, field.annotation) if field else value
        return values


def _normalise_value(value: Any, annotation: Any) -> Any:
    """Accept keywords in any letter case, decimal commas, and a scalar for a one-item list."""
    if get_origin(annotation) is tuple and isinstance(value, str | int):
        return [value]
    for alternative in _list_alternatives(annotation) if isinstance(value, str) else ():
        if alternative is float and DECIMAL_COMMA.fullmatch(value):
            return value.replace(",", ".")
        if isinstance(alternative, str | int) and str(alternative) == value.lower():
            return alternative
    return value


def _list_alternatives(annotation: Any) -> Iterator[Any]:
    """Yield the types and literal values that `annotation` allows."""
    if get_origin(annotation) is None:
        yield annotation
    for argument in get_args(annotation):
        yield from _list_alternatives(argument)
