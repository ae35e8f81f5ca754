"""Where the other products keep their files."""

import os
import sys

from dsh_hookspecs.launch import Launch
from dsh_plugins.kit.markdown_files import project_root

MANAGED_CLAUDE = (
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)
MANAGED_CODEX = "/etc/codex"
STORE, IMPORTED = "marketplaces", "imported.json"
"""In dsh's home: the folder of `dsh plugin marketplace`, and what `dsh import` has brought over."""
OFFERED = "import-offered"
"""A file in dsh's home that says that the user has been told of `dsh import`."""
KINDS = ("skills", "commands", "agents")
"""The folders of Markdown files that a set-up or a plugin may have."""
IN_A_PROJECT = (".claude", ".codex", ".agents", "AGENTS.override.md")


def user_home(launch: Launch) -> str:
    return launch.env.get("HOME") or os.path.expanduser("~")


def claude_home(launch: Launch) -> str:
    return launch.env.get("CLAUDE_CONFIG_DIR") or f"{user_home(launch)}/.claude"


def claude_state(launch: Launch) -> str:
    return f"{launch.env.get('CLAUDE_CONFIG_DIR') or user_home(launch)}/.claude.json"


def codex_home(launch: Launch) -> str:
    return launch.env.get("CODEX_HOME") or f"{user_home(launch)}/.codex"


def project_folders(folder: str) -> list[str]:
    """List the folders from the repository's root down to `folder`."""
    root, folders = project_root(folder), [folder]
    while folders[0] != root:
        folders.insert(0, os.path.dirname(folders[0]))
    return folders


def has_any(launch: Launch, folder: str) -> bool:
    """Say whether anything is there to be read."""
    paths = [claude_home(launch), claude_state(launch), codex_home(launch)]
    paths += [f"{user_home(launch)}/.agents", MANAGED_CLAUDE, MANAGED_CODEX]
    paths += [f"{launch.home}/{STORE}", f"{launch.home}/{IMPORTED}"]
    paths += [f"{place}/{name}" for place in project_folders(folder) for name in IN_A_PROJECT]
    return any(os.access(path, os.F_OK) for path in paths)
