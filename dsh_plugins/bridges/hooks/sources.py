"""Finds the hook files that count for a workspace, and whether each may run."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_core.files import read_bytes
from dsh_hookspecs import Json
from dsh_hookspecs.setups import HookFile, Setups
from dsh_hookspecs.trust import Trust
from dsh_plugins.bridges.documents import parse_document
from dsh_plugins.bridges.hooks.commands import scripts_of
from dsh_plugins.bridges.hooks.config import Hook, Origin, parse_hooks
from dsh_plugins.bridges.hooks.consent import Consent
from dsh_plugins.bridges.hooks.dialects import (
    CLAUDE,
    CODEX,
    CODEX_ONLY_EVENTS,
    DIALECTS,
    EVENTS,
    Dialect,
)
from dsh_plugins.bridges.hooks.row import CODEX_FILES, project_files, user_files
from dsh_plugins.kit import Agent, ConfigError, Context


class Source(NamedTuple):
    origin: Origin
    layer: str
    """`own` (given to dsh), `user`, `project`, `project skill`, `plugin` or `installed`."""
    state: str
    """`trusted`, `untrusted`, `ignored`, or `disabled` by a switch of its product."""
    settings: Json
    hooks: Sequence[Hook]
    problems: Sequence[str]
    scripts: bytes = b""
    """A hash of the scripts of a project's skill, which a `git pull` may change."""

    @property
    def digest(self) -> str:
        """Hash the hooks alone, since the products keep rewriting the rest of these files."""
        entries = [(hook.event, hook.matcher.text, hook.handler) for hook in self.hooks]
        return hashlib.sha256(repr(entries).encode(errors="replace") + self.scripts).hexdigest()


def find_sources(ctx: Context, agent: Agent, files: Sequence[str] = ()) -> list[Source]:
    """List an agent's hook files. Raises ConfigError if one that would run cannot be read."""
    named = agent.options.choices.get("hooks") or ()
    named = [named] if isinstance(named, str | Path) else named
    trusting = bool(agent.options.choices.get("trust"))
    return sources_in(ctx, agent.session.info.cwd, [*files, *named], trusting=trusting)


def sources_in(
    ctx: Context, workspace: str, files: Sequence[str], *, trusting: bool
) -> list[Source]:
    """Do the same as `find_sources`, for a folder and the files that were named for it."""
    launch = ctx.launch
    own = [launch.cwd / name for name in files]
    if os.path.lexists(launch.home / "hooks.json"):
        own.append(launch.home / "hooks.json")
    consent = Consent(launch.home, everything=trusting)
    found = {path: _source(path, None, "own", read_bytes(path)) for path in own}
    for folder, name in user_files(launch):
        if (path := Path(folder, name)).is_file() and path not in found:
            dialect = CLAUDE if name == "settings.json" else CODEX
            found[path] = _from_other_product(Origin(path, dialect), "user", consent)
    for folder, name in project_files(workspace):
        if (path := Path(folder, name)).is_file() and path not in found:
            found[path] = _from_project(ctx, folder, name)
    sources = list(found.values())
    hook_files = setups.at(workspace).hooks if (setups := ctx.get(Setups)) else ()
    sources += [_from_setup(file, consent, workspace) for file in hook_files]
    for dialect in (CLAUDE, CODEX):
        if _switched_off([s.settings for s in found.values() if _may_switch_off(s, dialect)]):
            sources = [
                s._replace(state="disabled") if s.origin.dialect is dialect and _is_theirs(s) else s
                for s in sources
            ]
    return [source for source in sources if source.hooks or source.problems]


def _is_theirs(source: Source) -> bool:
    return source.layer not in ("own", "installed") and source.origin.path.parent.name != ".dsh"


def _may_switch_off(source: Source, dialect: Dialect) -> bool:
    """Say whether a file's switch counts. An untrusted project cannot turn hooks off."""
    counts = source.layer == "user" or source.state == "trusted"
    return counts and source.origin.dialect is dialect and _is_theirs(source)


def _switched_off(layers: Sequence[Json]) -> bool:
    off = False
    for settings in layers:
        match settings:
            case {"features": {"hooks": enabled}}:
                off = enabled is False
            case {"disableAllHooks": disabled}:
                off = disabled is True
    return off


def _from_other_product(
    origin: Origin, layer: str, consent: Consent, settings: Json | None = None
) -> Source:
    """Read a file of the user's that was written for another product."""
    path = origin.path
    try:
        source = _parsed(origin, layer, settings or parse_document(read_bytes(path), path))
    except ConfigError as error:
        if consent.was_given(path):
            raise
        source = Source(origin, layer, "untrusted", {}, [], [str(error)])
    return source._replace(state=consent.state(path, source.digest))


def _from_setup(file: HookFile, consent: Consent, workspace: str) -> Source:
    """Read the hooks of a plugin, a skill or an agent definition."""
    path = Path(file.path)
    origin = Origin(path, DIALECTS[file.product], file.variables, file.plugin, file.only_for)
    inline = None if file.table is None else {"hooks": file.table}
    if file.layer == "installed":
        return _parsed(origin, "installed", inline or parse_document(read_bytes(path), path))
    source = _from_other_product(origin, file.layer, consent, inline)
    if file.layer != "project":
        return source
    env, digest = {"CLAUDE_PROJECT_DIR": workspace, **file.variables}, hashlib.sha256()
    named = [p for h in source.hooks if h.type == "command" for p in scripts_of(h, env, workspace)]
    for script in sorted({*map(Path, named), *path.parent.rglob("*")}):
        if script.is_file() and script.suffix not in (".md", ".pyc"):
            with script.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    source = source._replace(layer="project skill", scripts=digest.digest())
    return source._replace(state=consent.state(path, source.digest))


def _from_project(ctx: Context, folder: str, name: str) -> Source:
    path = Path(folder, name)
    dialect = None if name.startswith(".dsh") else CODEX if name in CODEX_FILES else CLAUDE
    try:
        data = read_bytes(path)
        untrusted = _source(path, dialect, "project", data)._replace(state="untrusted")
    except ConfigError as error:
        origin = Origin(path, dialect or CLAUDE)
        untrusted = Source(origin, "project", "untrusted", {}, [], [str(error)])
    # Most of these files hold other settings only, and need no word about trust.
    matters = untrusted.hooks or untrusted.problems or _has_switches(untrusted.settings)
    trust = ctx.get(Trust)
    if matters and trust and (approved := trust.read(folder, name)) is not None:
        return _source(path, dialect, "project", approved)
    return untrusted


def _has_switches(settings: Json) -> bool:
    if isinstance(features := settings.get("features"), dict) and "hooks" in features:
        return True
    return "disableAllHooks" in settings


def _source(path: Path, dialect: Dialect | None, layer: str, data: bytes) -> Source:
    settings = parse_document(data, path)
    return _parsed(Origin(path, dialect or _dialect_of(path, settings)), layer, settings)


def _parsed(origin: Origin, layer: str, settings: Json) -> Source:
    table = settings.get("hooks")
    if table is None:  # the events are often put at the top by mistake
        table = {key: value for key, value in settings.items() if key in EVENTS}
    hooks, problems = parse_hooks(table, origin)
    if layer == "own" and settings and not table and "hooks" not in settings:
        problems.append(f'{origin.path} has no "hooks". Put the events under that key.')
    return Source(origin, layer, "trusted", settings, hooks, problems)


def _dialect_of(path: Path, settings: Json) -> Dialect:
    """Choose the format of a file that is in neither product's usual place."""
    if "dialect" in settings:
        if (name := str(settings["dialect"]).lower()) not in DIALECTS:
            raise ConfigError(f'{path}: "dialect" must be "claude" or "codex".')
        return DIALECTS[name]
    table = settings.get("hooks")
    events = table if isinstance(table, dict) else {}
    signs = (
        path.suffix.lower() == ".toml",
        path.parent.name == ".codex",
        events.keys() & CODEX_ONLY_EVENTS,
        any("apply_patch" in matcher for matcher in _matchers(events)),
    )
    return CODEX if any(signs) else CLAUDE


def _matchers(events: Json) -> Iterator[str]:
    for groups in events.values():
        for group in groups if isinstance(groups, list) else ():
            yield str(group.get("matcher")) if isinstance(group, dict) else ""


def stamp(paths: Sequence[Path]) -> list[int]:
    """Return a value that changes when any of the files does."""
    return [path.stat().st_ctime_ns if path.exists() else 0 for path in paths]
