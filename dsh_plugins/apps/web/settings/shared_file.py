"""Changes single values in `settings.yaml`, which every app reads, and keeps its other lines."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from dsh_core.files import parse_yaml
from dsh_core.wording import snake_case
from dsh_hookspecs.errors import ConfigError


class _OneLine(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        style: str = super().choose_scalar_style()
        return '"' if self.analysis and self.analysis.multiline else style


def one_line(value: dict[str, Any] | list[Any]) -> str:
    """Write a mapping or a list as YAML on one line, in braces or brackets."""
    options: dict[str, Any] = {"sort_keys": False, "width": 2**30, "allow_unicode": True}
    text: str = yaml.dump(value, Dumper=_OneLine, default_flow_style=True, **options)
    return text.strip()


def with_value(text: str, keys: Sequence[str], value: Any, name: str) -> str:
    """Return a YAML text in which `keys` lead to `value`. None removes the last key."""
    text = text.removeprefix("\ufeff")
    newline = next((end for end in ("\r\n", "\r") if end in text), "\n")
    old = parse_yaml(text, name).value or {}
    if (wanted := _changed(old, keys, value)) == old:
        return text
    lines = re.split(r"\r\n?|\n", text.removesuffix(newline)) if text else []
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        if isinstance(root, yaml.MappingNode) and not root.flow_style:
            _edit(lines, root, wanted, keys)
        else:  # empty, or all in braces
            lines = [line for line in lines if line.lstrip().startswith("#")]
            lines += [_entry(key, item) for key, item in wanted.items()]
        edited = "".join(line + newline for line in lines)
        if (parse_yaml(edited, name).value or {}) == wanted:
            return edited
    except (ConfigError, LookupError, yaml.YAMLError):
        pass  # as with anchors, or a list where a mapping belongs
    raise ConfigError(f"{name} has a form that this page cannot edit. Set {'.'.join(keys)} there.")


def _spelling(key: str, mapping: dict[str, Any]) -> str:
    same = (other for other in mapping if snake_case(str(other)) == snake_case(key))
    return key if key in mapping else next(same, key)


def _changed(old: Any, keys: Sequence[str], value: Any) -> dict[str, Any]:
    mapping = dict(old) if isinstance(old, dict) else {}
    key = _spelling(keys[0], mapping)
    if value is None and (len(keys) == 1 or not mapping.get(key)):
        return {other: item for other, item in mapping.items() if other != key or len(keys) > 1}
    return mapping | {key: _changed(mapping.get(key), keys[1:], value) if keys[1:] else value}


def _edit(
    lines: list[str], node: yaml.MappingNode, wanted: dict[str, Any], keys: Sequence[str]
) -> None:
    """Rewrite the deepest entry that has lines of its own."""
    entries = {str(key.value): (key, value) for key, value in node.value}
    name, indent = _spelling(keys[0], entries), " " * node.value[0][0].start_mark.column
    if name not in entries:
        lines.insert(_last_line(node) + 1, indent + _entry(name, wanted[name]))
        return
    key, value = entries[name]
    if keys[1:] and wanted[name] and isinstance(value, yaml.MappingNode) and not value.flow_style:
        _edit(lines, value, wanted[name], keys[1:])
        return
    if (items := wanted.get(name)) and isinstance(items, list) and _is_block_list(value):
        _edit_list(lines, value, items, key.start_mark.line + 1)
        return
    first, last = key.start_mark.line, _last_line(value)
    is_on_one_line = first == last == value.end_mark.line
    comment = lines[last][value.end_mark.column :] if is_on_one_line else ""
    entry = [indent + _entry(name, wanted[name]) + comment] if name in wanted else []
    lines[first : last + 1] = entry


def _is_block_list(node: yaml.Node) -> bool:
    return isinstance(node, yaml.SequenceNode) and not node.flow_style


def _edit_list(lines: list[str], node: yaml.Node, wanted: list[Any], first: int) -> None:
    """Rewrite a list. An item that stays keeps its lines, with the comments above it."""
    old, end = [], first
    for item in node.value:
        start, end = end, _last_line(item) + 1
        old.append((parse_yaml("\n".join([*lines[start:end], ""]), "").value, lines[start:end]))
    indent, new = " " * node.start_mark.column, []
    for item in wanted:
        added = [f"{indent}- {one_line([item])[1:-1]}"]
        new += next((own for value, own in old if value == [item]), added)
    lines[first:end] = new


def _entry(key: str, value: Any) -> str:
    return one_line({key: value})[1:-1]


def _last_line(node: yaml.Node) -> int:
    """Find a value's last line. The end of a block lies behind the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _last_line(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.line) - (node.end_mark.column == 0)
