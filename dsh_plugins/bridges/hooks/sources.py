"""Finds the hook files that count for a workspace, and whether each may run."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dsh_core.files import read_bytes
from dsh_hookspecs import Json
from dsh_hookspecs.setups import HookFile, Setups
from dsh_hookspecs.trust import Trust
from dsh_plugins.bridges.documents import as_object, objects, parse_document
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
    """One file of hooks."""

    origin: Origin
    layer: str
    """`own` (given to dsh), `user`, `project`, `project skill`, `plugin` or `installed`."""
    state: str
    """`trusted`, `untrusted`, `ignored`, or `disabled` by a switch of its product."""
    settings: Mapping[str, Any] = {}
    hooks: Sequence[Hook] = ()
    problems: Sequence[str] = ()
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
            file = HookFile(
                str(path), "claude" if name == "settings.json" else "codex", layer="user"
            )
            found[path] = _with_consent(file, consent, workspace)
    for folder, name in project_files(workspace):
        if (path := Path(folder, name)).is_file() and path not in found:
            found[path] = _from_project(ctx, folder, name)
    off = [dialect for dialect in (CLAUDE, CODEX) if _is_switched_off(dialect, found.values())]
    files_of_setup = setups.at(workspace).hooks if (setups := ctx.get(Setups)) else ()
    sources = [*found.values(), *(_with_consent(f, consent, workspace) for f in files_of_setup)]
    return [
        source._replace(state="disabled") if _product_of(source) in off else source
        for source in sources
        if source.hooks or source.problems
    ]


def _product_of(source: Source) -> Dialect | None:
    """Return the product whose switches govern a file. None governs the files meant for dsh."""
    is_ours = source.layer in ("own", "installed") or source.origin.path.parent.name == ".dsh"
    return None if is_ours else source.origin.dialect


def _is_switched_off(dialect: Dialect, sources: Iterable[Source]) -> bool:
    """Read a product's switch. The last file wins, but an untrusted project's does not count."""
    switches = [
        _turns_off(source.settings)
        for source in sources
        if _product_of(source) is dialect and (source.layer == "user" or source.state == "trusted")
    ]
    return next((off for off in reversed(switches) if off is not None), False)


def _turns_off(settings: Mapping[str, Any]) -> bool | None:
    """Say whether a file turns hooks off, or return None if it has no such switch."""
    match settings:
        case {"features": {"hooks": enabled}}:
            return enabled is False
        case {"disableAllHooks": disabled}:
            return disabled is True
    return None


def read_source(file: HookFile) -> Source:
    """Read hooks without regard to trust. Raises ConfigError."""
    origin = _origin_of(file)
    if file.table is not None:
        return _parsed(origin, file.layer, {"hooks": file.table})
    return _parsed(origin, file.layer, parse_document(read_bytes(origin.path), origin.path))


def _origin_of(file: HookFile) -> Origin:
    dialect = DIALECTS[file.product]
    return Origin(Path(file.path), dialect, file.variables, file.plugin, file.only_for)


def _with_consent(file: HookFile, consent: Consent, workspace: str) -> Source:
    """Read hooks that were written for another product, in the state that the user gave them."""
    if file.layer == "installed":
        return read_source(file)
    try:
        source = read_source(file)
    except ConfigError as error:
        if consent.was_given(Path(file.path)):
            raise
        source = Source(_origin_of(file), file.layer, "untrusted", problems=[str(error)])
    if file.layer == "project":
        source = source._replace(layer="project skill", scripts=_hash_scripts(source, workspace))
    return source._replace(state=consent.state(source.origin.path, source.digest))


def _hash_scripts(source: Source, workspace: str) -> bytes:
    """Hash the scripts that a skill's hooks name, and those in its folder."""
    env, digest = {"CLAUDE_PROJECT_DIR": workspace, **source.origin.env}, hashlib.sha256()
    named = [Path(path) for hook in source.hooks for path in scripts_of(hook, env, workspace)]
    for script in sorted({*named, *source.origin.path.parent.rglob("*")}):
        if script.is_file() and script.suffix not in (".md", ".pyc"):
            with script.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.digest()


def _from_project(ctx: Context, folder: str, name: str) -> Source:
    path, trust = Path(folder, name), ctx.get(Trust)
    dialect = None if name.startswith(".dsh") else CODEX if name in CODEX_FILES else CLAUDE
    try:
        source = _source(path, dialect, "project", read_bytes(path))._replace(state="untrusted")
    except ConfigError as error:
        origin = Origin(path, dialect or CLAUDE)
        source = Source(origin, "project", "untrusted", problems=[str(error)])
    # Most of these files hold other settings only, and need no word about trust.
    matters = source.hooks or source.problems or _turns_off(source.settings) is not None
    if matters and trust and (approved := trust.read(folder, name)) is not None:
        return _source(path, dialect, "project", approved)
    return source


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
    events = as_object(settings.get("hooks"))
    matchers = (group.get("matcher") for groups in events.values() for group in objects(groups))
    signs = (
        path.suffix.lower() == ".toml",
        path.parent.name == ".codex",
        events.keys() & CODEX_ONLY_EVENTS,
        any("apply_patch" in str(matcher) for matcher in matchers),
    )
    return CODEX if any(signs) else CLAUDE
