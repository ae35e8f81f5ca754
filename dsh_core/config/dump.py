"""`--dump-config`: the composed rows as YAML, with their layers and without secrets."""

import yaml

from dsh_core.config.rows import Row
from dsh_core.hiding import without_secrets
from dsh_core.wording import printable
from dsh_hookspecs import Json


def dump(rows: list[Row]) -> str:
    parts = []
    for row in rows:
        layers = printable(", ".join(_layers(row))).replace("\n", " ")
        text = yaml.dump(
            [_fields(row)], Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True
        )
        parts.append(f"# == {layers}\n{text}")
    return "".join(parts)


def _layers(row: Row) -> list[str]:
    members = [f"{member.id}: {' + '.join(_layers(member))}" for member in row.rows or ()]
    return [*row.layers, *members]


def _fields(row: Row) -> Json:
    is_group = row.rows is not None
    fields = {
        "id": row.id,
        "name": row.name,
        "group": is_group,
        "disabled": row.disabled,
        "required": row.required,
        "inject": list(row.inject),
        "isolate": list(row.isolate),
        "config": [_fields(member) for member in row.rows or ()] or without_secrets(row.config),
    }
    return {key: value for key, value in fields.items() if value}
