"""The base class of an event's typed data, and how its fields are spelled in a log."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

from dsh_hookspecs import Json, codec
from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.errors import Failure
from dsh_hookspecs.messages import Message
from dsh_hookspecs.models import Delta, Usage

_REQUIRED = object()


class _Field(NamedTuple):
    name: str
    key: str
    default: object
    encode: Callable[[Any], Any] | None = None
    decode: Callable[[Any], Any] | None = None


_CODECS: dict[object, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    Message: (codec.encode_message, codec.decode_message),
    TurnEnd: (codec.encode_turn_end, codec.decode_turn_end),
    Usage: (codec.encode_usage, codec.decode_usage),
    Failure: (codec.encode_failure, codec.decode_failure),
}
_CODECS |= {kind | None: _CODECS[kind] for kind in (Usage, Failure)}
_CODECS[Sequence[Message]] = (
    lambda messages: [*map(codec.encode_message, messages)],
    lambda items: [*map(codec.decode_message, items)],
)
_CODECS[Sequence[Delta]] = (
    lambda deltas: [*map(tuple, deltas)],
    lambda items: [*map(Delta._make, items)],
)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Payload:
    """The data of one type of event. A plugin can declare its own in the same way:

        class LintFinished(Payload, type="lint/finished", ignorable=True):
            problem_count: int
            tool: str = "ruff"

    Fields hold JSON values, and are logged in camel case. A field at its default is left out.
    """

    type: ClassVar[str]
    ignorable: ClassVar[bool]
    """Whether a reader that does not know the type may skip the event."""
    _fields: ClassVar[list[_Field]]

    def __init_subclass__(cls, type: str, ignorable: bool = False, camel_case: bool = True) -> None:
        cls.type, cls.ignorable = type, ignorable
        key: Callable[[str], str] = _camel_case if camel_case else str
        cls._fields = [
            _Field(name, key(name), vars(cls).get(name, _REQUIRED), *_CODECS.get(kind, ()))
            for name, kind in inspect.get_annotations(cls).items()
        ]

    def __init__(self, **values: object) -> None:
        if unknown := values.keys() - {field.name for field in self._fields}:
            raise TypeError(f"{self.type} has no field {unknown.pop()!r}")
        vars(self).update(values)

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({vars(self)})"

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """Read an event's `data`. Raises KeyError if a required field is missing."""
        payload = cls.__new__(cls)
        values = vars(payload)
        for name, key, default, _, decode in cls._fields:
            if default is _REQUIRED or key in data:
                value = data[key]
                values[name] = decode(value) if decode and value is not None else value
        return payload

    def to_json(self) -> Json:
        """Return the `data` to log."""
        data = {}
        for name, key, default, encode, _ in self._fields:
            if (value := getattr(self, name)) != default:
                data[key] = encode(value) if encode and value is not None else value
        return data


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))
