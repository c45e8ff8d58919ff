"""How a use case looks over HTTP. The server's routes and the remote client are both made from this."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, get_args, get_type_hints
from urllib.parse import quote

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

PREFIX = "/api/v1"
_PLACEHOLDER = re.compile(r"{(\w+)}")


@dataclass(frozen=True)
class Binding:
    """Parameters named in the path come from it; the rest are the query of a GET or the JSON of a POST."""

    method: Literal["GET", "POST"]
    path: str
    use_case: Callable[..., Any]
    takes_key: bool = False  # its `key` argument makes it idempotent within its own transaction
    returns_secret: bool = False  # so its reply is never stored

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.use_case, include_extras=True)

    @cached_property
    def signature(self) -> inspect.Signature:
        """Without the yard and the actor."""
        return inspect.Signature(list(inspect.signature(self.use_case).parameters.values())[2:])

    @cached_property
    def in_path(self) -> list[str]:
        return _PLACEHOLDER.findall(self.path)

    @cached_property
    def spread(self) -> dict[str, type]:
        """Dataclasses whose fields stand in for them: a query is flat, and a lone one needs no wrapper."""
        rest = [name for name in self.signature.parameters if name not in self.in_path]
        if self.method == "POST" and len(rest) > 1:
            return {}
        kinds = {name: _without_none(self.types[name]) for name in rest}
        return {name: kind for name, kind in kinds.items() if dataclasses.is_dataclass(kind)}  # type: ignore[misc]

    @cached_property
    def model(self) -> type[BaseModel]:
        """The query or the body. A misspelt name is refused, not ignored."""
        fields: dict[str, Any] = {}
        for name, parameter in self.signature.parameters.items():
            if name in self.spread:
                fields |= _fields_of(self.spread[name])
            elif name not in self.in_path:
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[name] = (self.types[name], default)
        if self.method == "GET":
            fields = {name: (_blank_as_none(kind), default) for name, (kind, default) in fields.items()}
        title = f"{self.use_case.__name__.title().replace('_', '')}Request"
        return create_model(title, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)

    def path_for(self, arguments: Mapping[str, Any]) -> str:
        return _PLACEHOLDER.sub(lambda name: quote(str(arguments[name[1]]), safe=""), self.path)

    def flatten(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """From the use case's arguments to the fields of the query or body."""
        flat: dict[str, Any] = {}
        for name, value in arguments.items():
            if name in self.spread:
                flat |= {} if value is None else vars(value)
            elif name not in self.in_path:
                flat[name] = value
        return flat

    def gather(self, flat: Mapping[str, Any]) -> dict[str, Any]:
        """The reverse of `flatten`."""
        arguments = dict(flat)
        for name, kind in self.spread.items():
            arguments[name] = kind(
                **{field.name: arguments.pop(field.name) for field in dataclasses.fields(kind)}
            )
        return arguments


def get(path: str, use_case: Callable[..., Any]) -> Binding:
    return Binding("GET", path, use_case)


def post(path: str, use_case: Callable[..., Any], **traits: bool) -> Binding:
    return Binding("POST", path, use_case, **traits)


def _fields_of(kind: type) -> dict[str, Any]:
    types = get_type_hints(kind, include_extras=True)
    return {field.name: (types[field.name], _default(field)) for field in dataclasses.fields(kind)}


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not MISSING:
        return Field(default_factory=field.default_factory)
    return ... if field.default is MISSING else field.default


def _without_none(kind: Any) -> Any:
    options = get_args(kind)
    return options[0] if len(options) == 2 and options[1] is type(None) else kind


def _blank_as_none(kind: Any) -> Any:
    """A query has no null, so `?state=` stands for it."""
    if type(None) not in get_args(kind):
        return kind
    return Annotated[kind, BeforeValidator(lambda value: None if value == "" else value)]
