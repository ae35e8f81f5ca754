"""The files by which a repository could run code, each with a digest of all that it would run."""

import contextlib
import hashlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dsh_core.files import parse_yaml, read_bytes
from dsh_hookspecs.trust import ProjectFile
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.scripts import is_program, named_paths, scripts_in

_DOCUMENTS = (".yml", ".yaml", ".json", ".toml")
_SETTINGS = (".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml")
"""They need trust only for one of `_WIDENING_KEYS`, or for a switch about hooks."""
_WIDENING_KEYS = ("enabledPlugins", "plugins", "mcp_servers")
_NAMES = (".mcp.json", ".codex/hooks.json", *_SETTINGS)
_CONFIG_FOLDERS = (".dsh/", ".claude/", ".codex/")


def names_in(folder: str) -> list[str]:
    own = [f".dsh/{path.name}" for path in Path(folder, ".dsh").glob("*")]
    return [*sorted(name for name in own if name.endswith(_DOCUMENTS)), *_NAMES]


def examine(folder: str, name: str, *trusted: Mapping[str, str]) -> ProjectFile | None:
    """Describe a file that needs trust, or return None. Each `trusted` maps names to digests."""
    path = Path(folder, name)
    if not path.is_file():
        return None
    content = read_bytes(path)
    parts = [document := _parsed(path, content)]
    if name in _SETTINGS and isinstance(document, dict):
        if not ("hooks" in str(document).lower() or document.keys() & _WIDENING_KEYS):
            return None
        parts = [{"hooks": document.get("hooks")}, [document.get("mcp_servers")]]
    covered = sorted({name for part in parts for name in _covered(folder, path, part, {str(path)})})
    digest = hashlib.sha256(hashlib.sha256(content).digest())
    for script in covered:
        for part in _programs_in(script):
            digest.update(os.fsencode(os.path.relpath(part, folder)) + b"\0" + _digest_of(part))
    known = [digests[name] for digests in trusted if name in digests]
    scripts = tuple(os.path.relpath(script, folder) for script in covered)
    file = ProjectFile(name, "changed" if known else "new", content, scripts, digest.hexdigest())
    return file._replace(state="trusted") if file.digest in known else file


def _covered(folder: str, source: Path, document: Any, seen: set[str]) -> set[str]:
    """Find the project's programs that a document names, and the documents that a patch names."""
    is_patch = source.suffix in (".yml", ".yaml")
    has_hooks = isinstance(document, dict) and "hooks" in document
    run = _run_by(document, folder) if has_hooks else set()
    texts = [value for value in _values(document) if isinstance(value, str)]
    found = set()
    for path in run if has_hooks else named_paths(texts, {folder, str(source.parent)}):
        name = path.removeprefix(f"{folder}/")
        if name == path or path in seen:
            continue
        if path in run or is_program(path) or (is_patch and os.path.isfile(f"{path}/__init__.py")):
            # A script imports its neighbours, so a folder that is kept for scripts counts whole.
            in_own_folder = os.path.dirname(name).startswith(_CONFIG_FOLDERS)
            found.add(os.path.dirname(path) if in_own_folder else path)
        elif is_patch and path.endswith(_DOCUMENTS) and os.path.isfile(path):
            seen.add(path)
            inner = _parsed(Path(path), read_bytes(Path(path)))
            found |= {path, *_covered(folder, Path(path), inner, seen)}
    return found


def _run_by(hooks: Any, folder: str) -> set[str]:
    """Find the scripts that hooks run, but not files that they only check, such as tests."""
    env = {"CLAUDE_PROJECT_DIR": folder}
    lines = [
        shlex.join(map(str, [hook["command"], *hook["args"]]))
        if isinstance(hook.get("args"), list)
        else str(hook["command"])
        for hook in _values(hooks)
        if isinstance(hook, dict) and "command" in hook
    ]
    return {path for line in lines for path in scripts_in(line, env, folder) if "\0" not in path}


def _programs_in(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path] if os.path.isfile(path) else []
    files = [f"{place}/{name}" for place, _, names in os.walk(path) for name in names]
    return sorted(filter(is_program, files))


def _digest_of(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return b""


def _parsed(path: Path, content: bytes) -> Any:
    """Parse a document. Return None if it is malformed: the plugin that uses it reports that."""
    with contextlib.suppress(ValueError, RecursionError, ConfigError):
        if path.suffix == ".toml":
            import tomllib

            return tomllib.loads(content.decode("utf-8-sig"))
        return json.loads(content) if path.suffix == ".json" else parse_yaml(content, "").value
    return None


def _values(document: Any) -> Iterator[Any]:
    waiting = [document]
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
