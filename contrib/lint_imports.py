"""Checks with import-linter that the contributed plugins import only dsh's public API.

They are not installed beside dsh, so this puts them on the path and writes their contract.
"""

import json
import sys
import tempfile
import tomllib
from pathlib import Path

from importlinter.cli import lint_imports

PUBLIC = ["dsh_plugins.execution.providers", "dsh_plugins.kit", "dsh_plugins.kit.*"]


def public_core() -> list[str]:
    """Return the modules of the kernel that the built-in plugins may import."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    contracts = project["tool"]["importlinter"]["contracts"]
    (contract,) = [each for each in contracts if each.get("forbidden_modules") == ["dsh_core.*"]]
    return [rule.partition(" -> ")[2] for rule in contract["ignored_imports"]]


def main() -> int:
    folders = [file.parent for file in Path(__file__).parent.glob("*/src/*/__init__.py")]
    sys.path += [str(folder.parent) for folder in folders]
    packages = sorted(folder.name for folder in folders)
    allowed = [f"** -> {module}" for module in [*public_core(), *PUBLIC]]
    config = f"""
        [tool.importlinter]
        root_packages = {json.dumps([*packages, "dsh_core", "dsh_plugins"])}

        [[tool.importlinter.contracts]]
        name = "Contributed plugins import only the public API"
        type = "forbidden"
        source_modules = {json.dumps(packages)}
        forbidden_modules = ["dsh_core.*", "dsh_plugins.*"]
        allow_indirect_imports = true
        ignored_imports = {json.dumps(allowed)}
        unmatched_ignored_imports_alerting = "none"
    """
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(config, file=file, flush=True)
        return lint_imports(file.name, no_cache=True)


if __name__ == "__main__":
    sys.exit(main())
