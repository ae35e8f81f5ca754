"""`@tool`: a typed function as a tool."""

from __future__ import annotations

import copy
import inspect
import types
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypedDict, Unpack, get_args, get_origin, overload

import attrs
import trio

from dsh_core import Context, Contribution
from dsh_core.wording import nearest
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, ToolError
from dsh_hookspecs.tools import Action, Split, ToolCall, ToolKind, ToolResult
from dsh_plugins.kit import json
from dsh_plugins.kit.calls import guess_action

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}


class _Options(TypedDict, total=False):
    name: str
    description: str
    concurrent: bool
    read_only: bool
    sandboxed: bool
    replayable: bool
    timeout: float | None
    kind: ToolKind
    subject: str
    describe: Callable[[Json], Action]
    on_demand: bool
    normalize: Callable[[Json], Json]
    split: Split


class FunctionTool(Contribution):
    """A tool from a function of its `ToolCall`, for schemas that are only known at run time."""

    inject = ("tools",)

    def __init__(
        self,
        run: Callable[[ToolCall], Awaitable[ToolResult]],
        parameters: Json,
        *,
        name: str,
        description: str,
        concurrent: bool = False,
        read_only: bool = False,
        sandboxed: bool = False,
        replayable: bool = True,
        timeout: float | None = None,
        kind: ToolKind = "other",
        subject: str | None = None,
        describe: Callable[[Json], Action] | None = None,
        on_demand: bool = False,
        normalize: Callable[[Json], Json] | None = None,
        split: Split | None = None,
    ) -> None:
        self.normalize, self.split = normalize, split
        self.describe = describe or partial(guess_action, kind=kind, subject=subject)
        self.on_demand, self.sandboxed, self.replayable = on_demand, sandboxed, replayable
        self.run, self.parameters = run, parameters
        self.name, self.description = name, description
        self.concurrent, self.read_only, self.timeout = concurrent, read_only, timeout

    def mount(self, ctx: Context, instance: object | None) -> None:
        ctx.tools.register(self)


class SignatureTool(FunctionTool):
    """A tool whose schema comes from a function's signature. `@tool` makes these."""

    def __init__(self, function: Callable[..., Any], **options: Unpack[_Options]) -> None:
        self.function = function
        options.setdefault("name", function.__name__)
        options.setdefault("description", " ".join((function.__doc__ or "").split()))
        if not options["description"]:
            raise ConfigError(f"the tool {function.__name__} needs a docstring to describe it.")
        hints = typing.get_type_hints(function, include_extras=True)
        self.returns = hints.pop("return", Any)
        self._call_names = [name for name, hint in hints.items() if hint is ToolCall]
        self._kinds, required = {}, []
        for name, parameter in inspect.signature(function).parameters.items():
            if name != "self" and name not in self._call_names:
                self._kinds[name] = hints.get(name, Any)
                if parameter.default is parameter.empty:
                    required.append(name)
        super().__init__(self._run, _object_schema(self._kinds, required), **options)
        if (subject := options.get("subject")) and subject not in self._kinds:
            problem = f"the subject {subject!r} is not a parameter of the tool {self.name}."
            raise ConfigError(problem + nearest(subject, self._kinds))
        if subject and subject not in required:
            # Rules must also see the path or command of a call that leaves it to the default.
            default = inspect.signature(function).parameters[subject].default
            describe = self.describe
            self.describe = lambda arguments: describe({subject: default, **arguments})

    def __get__(self, instance: object | None, owner: type) -> SignatureTool:
        if instance is None:
            return self
        bound = copy.copy(self)
        bound.function, bound.run = types.MethodType(self.function, instance), bound._run
        return bound

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def mount(self, ctx: Context, instance: object | None) -> None:
        ctx.tools.register(self.__get__(instance, type(instance)))

    async def _run(self, call: ToolCall) -> ToolResult:
        arguments = self.typed(call.arguments)
        body = partial(self.function, **arguments, **dict.fromkeys(self._call_names, call))
        if inspect.iscoroutinefunction(self.function):
            return as_result(await body())
        return as_result(await trio.to_thread.run_sync(body, abandon_on_cancel=True))

    def typed(self, arguments: Json) -> Json:
        """Convert checked JSON values to the types that the function declares."""
        return {key: self._typed(key, value) for key, value in arguments.items()}

    def _typed(self, name: str, value: Any) -> Any:
        if name not in self._kinds:
            problem = f"{self.name} has no parameter {name!r}.{nearest(name, self._kinds)}"
            raise ToolError(problem, "INVALID_ARGS")
        if self.parameters["properties"][name].get("type") == "integer":
            return int(value)  # to JSON Schema, 5.0 is an integer
        if not isinstance(value, dict | list):
            return value
        from dsh_core.convert import convert

        return convert(value, typing.get_type_hints(self.function).get(name, Any), name)


@overload
def tool(function: Callable[..., Any], /) -> SignatureTool: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[Callable[..., Any]], SignatureTool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """Make a tool of a function: its signature is the schema, its docstring the description.

    `Annotated[int, "text"]` describes a parameter, and one of type `ToolCall` gets the call.
    Return text, JSON values or a `ToolResult`. A plain `def` runs in a thread.

    `kind` says what the tool does, and `subject` names the parameter with its path, command or
    URL: `@tool(kind="edit", subject="target")`. For anything more, pass `describe`, a function
    from the arguments to an `Action`. The fields of `Tool` explain the other options.
    """
    return partial(SignatureTool, **options) if function is None else SignatureTool(function)


def as_result(value: Any) -> ToolResult:
    """Turn what a tool's function returned into its result."""
    if isinstance(value, ToolResult):
        return value
    if attrs.has(type(value)):
        value = attrs.asdict(value)
    if value is None:
        return ToolResult("Done.")
    return ToolResult(value if isinstance(value, str) else json.dumps(value).decode(), value)


def schema_of(kind: Any) -> Json:
    """Return the JSON Schema of a type. Raises ConfigError if JSON cannot express it."""
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin is Annotated:
        notes = [{"description": note} if isinstance(note, str) else note for note in inner[1:]]
        return schema_of(inner[0]) | {key: value for note in notes for key, value in note.items()}
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    if origin is Literal:
        return {"type": _SCALARS[type(inner[0])], "enum": list(inner)}
    if origin in (typing.Union, types.UnionType):
        choices = [schema_of(choice) for choice in inner if choice is not types.NoneType]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin in (list, tuple, Sequence):
        return {"type": "array", "items": schema_of(inner[0] if inner else Any)}
    if origin in (dict, Mapping):
        values = schema_of(inner[1] if inner else Any)
        return {"type": "object", "additionalProperties": values} if values else {"type": "object"}
    if origin in (Any, object):
        return {}
    if attrs.has(kind) or hasattr(kind, "__dataclass_fields__"):
        hints = typing.get_type_hints(kind, include_extras=True)
        fields = inspect.signature(kind).parameters.values()
        required = [field.name for field in fields if field.default is field.empty]
        return _object_schema({field.name: hints[field.name] for field in fields}, required)
    raise ConfigError(f"a tool cannot take {kind!r}. Use JSON's types, Literal or a data class.")


def _object_schema(kinds: Json, required: list[str]) -> Json:
    properties = {name: schema_of(kind) for name, kind in kinds.items()}
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )
