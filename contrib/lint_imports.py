"""Checks with import-linter that the contributed plugins import only dsh's public API.

They are not installed beside dsh, so this puts them on the path and writes their contract.
"""

import json
import sys
import tempfile
from pathlib import Path

from importlinter.cli import lint_imports

CORE = (
    "convert",
    "files",
    "hiding",
    "inventory",
    "profiles",
    "secrets",
    "stdio",
    "tasks",
    "wording",
)
PUBLIC = [
    *(f"dsh_core.{name}" for name in CORE),
    "dsh_plugins.execution.providers",
    "dsh_plugins.kit",
    "dsh_plugins.kit.*",
]


def main() -> int:
    folders = [file.parent for file in Path(__file__).parent.glob("*/src/*/__init__.py")]
    sys.path += [str(folder.parent) for folder in folders]
    packages = sorted(folder.name for folder in folders)
    config = f"""
        [tool.importlinter]
        root_packages = {json.dumps([*packages, "dsh_core", "dsh_plugins"])}

        [[tool.importlinter.contracts]]
        name = "Contributed plugins import only the public API"
        type = "forbidden"
        source_modules = {json.dumps(packages)}
        forbidden_modules = ["dsh_core.*", "dsh_plugins.*"]
        allow_indirect_imports = true
        ignored_imports = {json.dumps([f"** -> {module}" for module in PUBLIC])}
        unmatched_ignored_imports_alerting = "none"
    """
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(config, file=file, flush=True)
        return lint_imports(file.name, no_cache=True)


if __name__ == "__main__":
    sys.exit(main())
