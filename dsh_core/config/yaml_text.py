"""YAML, read strictly and within limits."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from dsh_core.files import MAX_BYTES, Document, read_bytes
from dsh_hookspecs.errors import ConfigError

# All three hold with every alias written out.
MAX_DEPTH = 64
MAX_VALUES = 200_000
MAX_CHARACTERS = 2 * MAX_BYTES

_TAG = "tag:yaml.org,2002:"
_JSON_TAGS = {
    None,
    *(_TAG + kind for kind in ("null", "bool", "int", "float", "str", "seq", "map")),
}


class _Loader(yaml.CSafeLoader):
    """Makes only what JSON can hold, and refuses a repeated key.

    What YAML 1.1 would turn into something else stays text: `no`, dates, `010` and `22:22`.
    """

    yaml_constructors = {  # noqa: RUF012
        tag: make for tag, make in yaml.CSafeLoader.yaml_constructors.items() if tag in _JSON_TAGS
    }

    def __init__(self, stream: bytes | str) -> None:
        super().__init__(stream)
        self._flattened: set[yaml.Node] = set()

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or not implicit[0]:  # a collection, or in quotes
            return tag
        if value.lower() in ("true", "false"):
            return f"{_TAG}bool"
        is_plain_number = tag.endswith(("int", "float")) and not re.match(r"[-+]?0[\d_]|.*:", value)
        return tag if is_plain_number or tag.endswith(("null", "merge")) else f"{_TAG}str"

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Only once, since `<<` brings keys that may be given again."""
        if node in self._flattened:
            return
        self._flattened.add(node)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        super().flatten_mapping(node)


def _whole_number(loader: _Loader, node: Any) -> int:
    """PyYAML would work out `!!int 1:1:1:...` in base sixty, in quadratic time."""
    return int(str(loader.construct_scalar(node)).replace("_", ""), 0)


_Loader.add_constructor(f"{_TAG}int", _whole_number)


def parse(data: bytes | str, origin: str) -> Document:
    try:
        _check_size(data, origin)
        loader = _Loader(data)
        node = loader.get_single_node()
        if node is None:
            return Document(None, [])
        value = loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{origin}{line}: {_advice(error.problem or '')}") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{origin} is not plain UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, LookupError, OverflowError) as error:
        raise ConfigError(f"{origin} holds a value that YAML cannot read. Quote it.") from error
    if isinstance(node, yaml.MappingNode):
        starts = {loader.construct_object(key): _line(key) for key, _ in node.value}
        return Document(value, list(starts.values()))
    items = node.value if isinstance(node, yaml.SequenceNode) else []
    inner = [[*map(_line, _first_list_in(item))] for item in items]
    return Document(value, [*map(_line, items)], inner)


def line_of(
    path: Path, start: int, config: object, keys: Sequence[object], fold: Callable[[object], str]
) -> int | None:
    """Find the line of a nested key in `config`, which a file holds at or after line `start`."""
    with suppress(ConfigError, yaml.YAMLError, ValueError):  # it may have been edited since
        loader = _Loader(read_bytes(path))
        waiting = [loader.get_single_node()]
        while waiting:
            node = waiting.pop()
            if isinstance(node, yaml.MappingNode) and node.end_mark.line + 1 >= start:
                if loader.construct_document(node) == config:
                    return _line_below(node, keys, fold)
                waiting += reversed([value for _, value in node.value])
            elif isinstance(node, yaml.SequenceNode):
                waiting += reversed(node.value)
    return None


def _line_below(node: yaml.Node, keys: Sequence[object], fold: Callable[[object], str]) -> int:
    """Follow the keys as far as they exist. A missing key is blamed on what should hold it."""
    line = _line(node)
    for key in keys:
        children = {}
        if isinstance(node, yaml.MappingNode):
            children = {fold(name.value): (name, value) for name, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = {str(index): (item, item) for index, item in enumerate(node.value)}
        if fold(key) not in children:
            break
        name, node = children[fold(key)]
        line = _line(name)
    return line


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _first_list_in(node: yaml.Node) -> list[yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((value.value for _, value in pairs if isinstance(value, yaml.SequenceNode)), [])


def _advice(problem: str) -> str:
    if f"{_TAG}js" in problem:
        return "!!js is not supported. Write a plain value, or ${env.NAME}."
    if "cannot start any token" in problem:
        return f"{problem}. Indent with spaces, and quote a value that starts with @, % or `."
    return f"{problem}. Correct the YAML there."


class _Size(NamedTuple):
    values: int = 0
    characters: int = 0
    depth: int = 0


def _check_size(data: bytes | str, origin: str) -> None:
    """Measure from the event stream, before anything recurses or expands an alias."""
    values = characters = deepest = 0  # so far; the depth within the innermost open collection
    anchors: dict[str | None, _Size] = {}
    opened: list[tuple[str | None, _Size]] = []
    for event in yaml.parse(data, _Loader):
        size = _Size()
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, _Size(values, characters, deepest)))
            anchors[event.anchor] = _Size(MAX_VALUES)  # an alias inside its own anchor has no end
            size, deepest = _Size(1), 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchors[anchor] = _Size(
                values - before.values, characters - before.characters, deepest + 1
            )
            deepest = max(before.depth, deepest + 1)
        elif isinstance(event, yaml.ScalarEvent):
            size = anchors[event.anchor] = _Size(1, len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, size)
        values, characters = values + size.values, characters + size.characters
        deepest = max(deepest, size.depth)
        if len(opened) + deepest > MAX_DEPTH:
            raise ConfigError(f"{origin} has more than {MAX_DEPTH} levels. Simplify it.")
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise ConfigError(f"{origin} has more than {limits}, aliases included. Simplify it.")
