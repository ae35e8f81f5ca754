"""A plugin as a bundle package, which applies by being installed."""

from dsh_plugins.kit import json

_PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{folder}"
version = "0.1.0"
description = {description}
requires-python = ">=3.11"

[project.entry-points."dsh.plugins"]
{name} = "{module}"

[project.entry-points."dsh.bundles"]
{name} = "{module}"
"""


def folder(name: str) -> str:
    return f"dsh-plugin-{name}"


def package(name: str, code: str, purpose: str) -> dict[str, str]:
    """Return the content of each file of the package, by its path."""
    top, module = folder(name), folder(name).replace("-", "_")
    description = json.dumps(" ".join(purpose.split())).decode()
    return {
        f"{top}/pyproject.toml": _PYPROJECT.format(
            folder=top, name=name, module=module, description=description
        ),
        f"{top}/{module}/__init__.py": code,
        f"{top}/{module}/cordis.patch.yml": f'- insert:\n    - {{id: "{name}", name: "{name}"}}\n',
    }
