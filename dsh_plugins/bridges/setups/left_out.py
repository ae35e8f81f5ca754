"""Finds what a set-up has and no session reads, so that `dsh doctor` can list it."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dsh_hookspecs.setups import Finding
from dsh_plugins.bridges.documents import read_document
from dsh_plugins.bridges.mcp import PROJECT_FILE, USER_FILE
from dsh_plugins.bridges.mcp import config as mcp_config
from dsh_plugins.bridges.setups.locations import IN_A_PROJECT
from dsh_plugins.bridges.setups.survey import Survey
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.markdown_files import is_followed

MAX_FOLDERS = 20_000
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


def left_out(survey: Survey) -> Iterator[Finding]:
    yield from _in_other_folders(survey)
    yield from _skipped_links(survey)
    yield from _server_settings(survey)


def _in_other_folders(survey: Survey) -> Iterator[Finding]:
    reason = "it applies only when you start dsh in that folder."
    for folder in survey.folders:
        for name in (PROJECT_FILE, ".codex/hooks.json"):
            if folder != survey.folder and os.path.exists(f"{folder}/{name}"):
                yield Finding("unused", folder, name, reason)
    if survey.folder not in survey.folders:
        return  # what lies below the home folder belongs to other projects
    walk = os.walk(survey.folder)
    for folder, folders, files in islice(walk, MAX_FOLDERS):
        for name in (*IN_A_PROJECT, PROJECT_FILE):
            if folder != survey.folder and (name in folders or name in files):
                yield Finding("unused", folder, name, reason)
        folders[:] = sorted(f for f in folders if not (f.startswith(".") or f in _NOT_SEARCHED))
    if next(walk, None):
        reason = f"only the first {MAX_FOLDERS:,} folders were searched."
        yield Finding("unused", survey.folder, "any further set-ups in its subfolders", reason)


def _skipped_links(survey: Survey) -> Iterator[Finding]:
    places = [p.path for p in (*survey.skills, *survey.commands, *survey.agents) if p.project]
    for place in map(Path, [*places, *(f"{folder}/.claude/rules" for folder in survey.folders)]):
        for path in (place, *(place.rglob("*") if is_followed(str(place), survey.root) else ())):
            is_read = path.is_dir() or path.suffix.lower() == ".md"
            if is_read and path.is_symlink() and not is_followed(str(path), survey.root):
                reason = "a project's link must lead to Markdown inside the project."
                yield Finding("unused", str(path.parent), path.name, reason)


def _server_settings(survey: Survey) -> Iterator[Finding]:
    servers = [(o.origin, o.name, o.value) for o in survey.offers if o.kind == "MCP server"]
    for path in (f"{survey.launch.home}/{USER_FILE}", f"{survey.folder}/{PROJECT_FILE}"):
        try:
            found = mcp_config.entries(read_document(path), path)
        except ConfigError as error:
            yield Finding("unused", path, "the whole file", str(error))
        else:
            servers += [(path, name, entry) for name, entry in found.items()]
    for origin, name, entry in servers:
        if keys := mcp_config.unused_keys(entry):
            item = f"settings of the MCP server {name}: {', '.join(keys)}"
            yield Finding("unused", origin, item, "dsh has no equivalent.")
