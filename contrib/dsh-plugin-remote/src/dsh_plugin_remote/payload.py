"""Packs the server's code. It uses dsh's own providers, so the same sandbox holds remotely."""

import hashlib
import importlib.util
import io
import zipfile
from functools import cache
from pathlib import Path

_LIBRARIES = ("trio", "attr", "attrs", "idna", "outcome", "pluggy", "sniffio", "sortedcontainers")
_OWN = (
    "dsh_hookspecs",
    "dsh_plugins.execution",
    "dsh_plugins.kit.path_globs",
    "dsh_core.secrets",
    "dsh_core.tasks",
    "dsh_core.wording",
    "dsh_plugin_remote.server",
    "dsh_plugin_remote.wire",
)
"""Without the `__init__.py` of the packages above them, which would import the whole kernel."""


@cache
def _files() -> dict[str, bytes]:
    files = {}
    for module in (*_LIBRARIES, *_OWN):
        spec = importlib.util.find_spec(module)
        assert spec and spec.origin, module
        origin = Path(spec.origin)
        is_package = origin.name == "__init__.py"
        root = origin.parents[module.count(".") + is_package]
        for path in sorted(origin.parent.rglob("*.py")) if is_package else [origin]:
            if "_tests" not in (name := path.relative_to(root)).parts:
                files[str(name)] = path.read_bytes()
    return files


def version() -> str:
    digest = hashlib.sha256()
    for name, content in _files().items():
        digest.update(name.encode() + b"\0" + content)
    return digest.hexdigest()[:20]


def archive() -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in _files().items():
            packed.writestr(name, content)
    return data.getvalue()
