"""How to start each harness against the scripted model, and how its tools are spelled."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dsh_plugins.testing.model_server import Reply, call

API_KEY = "sk-scripted-0123456789abcdef"


@dataclass(frozen=True)
class Harness:
    arguments: Callable[[Path, str, bool], list[str]]  # home, model URL, resume -> before the task
    shell: Callable[[str], Reply]
    read: Callable[[str], Reply] | None = None
    write: Callable[[str, str], Reply] | None = None
    edit: Callable[[str, str, str], Reply] | None = None


def put(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def environment(home: Path, url: str) -> dict[str, str]:
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    return {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "DSH_HOME": str(home / ".dsh"),
        "DSH_TELEMETRY_MODE": "DISABLED",
        "DEEPSEEK_API_KEY": API_KEY,
        "DEEPSEEK_BASE_URL": url,
        "PI_OFFLINE": "1",
    }


def parse_programs(pairs: list[str]) -> dict[str, str]:
    return {name: os.path.abspath(path) for name, path in (pair.split("=", 1) for pair in pairs)}


def _ours(home: Path, url: str, resume: bool) -> list[str]:
    return ["--profile", "headless", *(["--continue"] if resume else [])]


def _original(home: Path, url: str, resume: bool) -> list[str]:
    if not resume:
        return ["--profile", "headless"]
    log = max((home / ".dsh/sessions").rglob("*.jsonl*"), key=lambda path: path.stat().st_mtime)
    return ["--profile", "headless", "--session-id", log.parent.name]


def _pi(home: Path, url: str, resume: bool) -> list[str]:
    model = {"id": "m", "contextWindow": 1_000_000, "maxTokens": 32_768}
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "$DEEPSEEK_API_KEY"}
    providers = {"providers": {"y": {**provider, "models": [model]}}}
    put(home / ".pi/agent/models.json", json.dumps(providers))
    return [*(["--continue"] if resume else []), "--model", "y/m", "-p"]


def _codex(home: Path, url: str, resume: bool) -> list[str]:
    settings = f"""
        model = "m"
        model_provider = "y"
        model_context_window = 1000000
        check_for_update_on_startup = false
        analytics.enabled = false
        [model_providers.y]
        name = "y"
        base_url = "{url}/v1"
        wire_api = "responses"
        env_key = "DEEPSEEK_API_KEY"
    """
    put(home / ".codex/config.toml", settings)
    tail = ["resume", "--last"] if resume else []
    return ["exec", "--skip-git-repo-check", "-s", "workspace-write", *tail]


def _claude(home: Path, url: str, resume: bool) -> list[str]:
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": API_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    settings = {"env": variables, "permissions": {"allow": ["Bash", "Read", "Edit", "Write"]}}
    put(home / ".claude/settings.json", json.dumps(settings))
    return [*(["--continue"] if resume else []), "--permission-mode", "acceptEdits", "-p"]


def _dsh(arguments: Callable[[Path, str, bool], list[str]]) -> Harness:
    return Harness(
        arguments,
        lambda command: call("bash", command=command, description="Run it"),
        lambda path: call("read", file_path=path),
        lambda path, content: call("write", file_path=path, content=content),
        lambda path, old, new: call("edit", file_path=path, old_string=old, new_string=new),
    )


HARNESSES = {
    "ours": _dsh(_ours),
    "original": _dsh(_original),
    "pi": Harness(
        _pi,
        lambda command: call("bash", command=command),
        lambda path: call("read", path=path),
        lambda path, content: call("write", path=path, content=content),
        lambda path, old, new: call("edit", path=path, edits=[{"oldText": old, "newText": new}]),
    ),
    "claude": Harness(
        _claude,
        lambda command: call("Bash", command=command),
        lambda path: call("Read", file_path=path),
        lambda path, content: call("Write", file_path=path, content=content),
        lambda path, old, new: call("Edit", file_path=path, old_string=old, new_string=new),
    ),
    "codex": Harness(_codex, lambda command: call("exec_command", cmd=command, login=False)),
}
