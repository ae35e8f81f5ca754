"""Finds the hook files that count for a workspace, and whether each may run."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dsh_core.files import read_bytes
from dsh_hookspecs import Json
from dsh_hookspecs.trust import Trust
from dsh_plugins.bridges.hooks import installed_plugins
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
from dsh_plugins.kit.json_files import parse_json


class Source(NamedTuple):
    origin: Origin
    layer: str
    """`own` (given to dsh), `user`, `project` or `plugin`."""
    state: str
    """`trusted`, `untrusted`, `ignored`, or `disabled` by a switch of its product."""
    settings: Json
    hooks: Sequence[Hook]
    problems: Sequence[str]

    @property
    def digest(self) -> str:
        """Hash the hooks alone, since the products keep rewriting the rest of these files."""
        entries = [(hook.event, hook.matcher.text, hook.handler) for hook in self.hooks]
        return hashlib.sha256(repr(entries).encode(errors="replace")).hexdigest()


def find_sources(ctx: Context, agent: Agent, files: Sequence[str] = ()) -> list[Source]:
    """Raises ConfigError if a file that would run cannot be read at all."""
    launch, workspace = ctx.launch, agent.session.info.cwd
    named = agent.options.choices.get("hooks") or ()
    named = [named] if isinstance(named, str | Path) else named
    own = [launch.cwd / name for name in (*files, *named)]
    if os.path.lexists(launch.home / "hooks.json"):
        own.append(launch.home / "hooks.json")
    consent = Consent(launch.home, everything=bool(agent.options.choices.get("trust")))
    found = {path: _source(path, None, "own", read_bytes(path)) for path in own}
    (claude_home, _), (codex_home, _), _ = users = user_files(launch)
    for folder, name in users:
        if (path := Path(folder, name)).is_file() and path not in found:
            dialect = CLAUDE if name == "settings.json" else CODEX
            found[path] = _foreign(Origin(path, dialect), "user", consent)
    for folder, name in project_files(workspace):
        if (path := Path(folder, name)).is_file() and path not in found:
            found[path] = _from_project(ctx, folder, name)
    sources = list(found.values())
    for dialect, home in ((CLAUDE, claude_home), (CODEX, codex_home)):
        layers = [s.settings for s in sources if _speaks_for(s, dialect)]
        for origin, inline in installed_plugins.hook_files(dialect, Path(home), layers, workspace):
            sources.append(_foreign(origin, "plugin", consent, inline))
        if _switched_off(layers):
            sources = [
                s._replace(state="disabled") if s.origin.dialect is dialect and _is_theirs(s) else s
                for s in sources
            ]
    return [source for source in sources if source.hooks or source.problems]


def _is_theirs(source: Source) -> bool:
    return source.layer != "own" and source.origin.path.parent.name != ".dsh"


def _speaks_for(source: Source, dialect: Dialect) -> bool:
    """An untrusted project can neither switch the user's hooks off nor plugins on."""
    heeded = source.layer == "user" or source.state == "trusted"
    return heeded and source.origin.dialect is dialect and _is_theirs(source)


def _switched_off(layers: Sequence[Json]) -> bool:
    off = False
    for settings in layers:
        match settings:
            case {"features": {"hooks": enabled}}:
                off = enabled is False
            case {"disableAllHooks": disabled}:
                off = disabled is True
    return off


def _foreign(origin: Origin, layer: str, consent: Consent, settings: Json | None = None) -> Source:
    """A file of the user's that was written for another product."""
    path = origin.path
    try:
        source = _parsed(origin, layer, settings or _settings(path, read_bytes(path)))
    except ConfigError as error:
        if consent.was_given(path):
            raise
        source = Source(origin, layer, "untrusted", {}, [], [str(error)])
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
    return any(key in settings for key in ("disableAllHooks", "enabledPlugins", "plugins"))


def _source(path: Path, dialect: Dialect | None, layer: str, data: bytes) -> Source:
    settings = _settings(path, data)
    return _parsed(Origin(path, dialect or _dialect_of(path, settings)), layer, settings)


def _parsed(origin: Origin, layer: str, settings: Json) -> Source:
    table = settings.get("hooks")
    if table is None:  # the events are often put at the top by mistake
        table = {key: value for key, value in settings.items() if key in EVENTS}
    hooks, problems = parse_hooks(table, origin)
    if layer == "own" and settings and not table and "hooks" not in settings:
        problems.append(f'{origin.path} has no "hooks". Put the events under that key.')
    return Source(origin, layer, "trusted", settings, hooks, problems)


def _settings(path: Path, data: bytes) -> Json:
    settings: Any
    if path.suffix.lower() == ".toml":
        import tomllib

        try:
            settings = tomllib.loads(data.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}: {error}. Correct the TOML there.") from error
    else:
        settings = parse_json(data, path)
    if not isinstance(settings, dict | None):
        raise ConfigError(f'{path} must hold an object, such as {{"hooks": {{}}}}.')
    return settings or {}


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
