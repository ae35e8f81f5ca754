"""Collects what the readers of each product find for one folder."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dsh_core.files import read_bytes
from dsh_hookspecs import Json
from dsh_hookspecs.approval import Rule
from dsh_hookspecs.execution import Policy
from dsh_hookspecs.setups import Finding, HookFile, InstructionFile, Place, Setup
from dsh_hookspecs.trust import Trust
from dsh_plugins.bridges.documents import (
    MAX_BYTES,
    as_list,
    host_and_port,
    parse_document,
    read_document,
)
from dsh_plugins.bridges.setups import locations
from dsh_plugins.bridges.setups.plugin_folder import Plugin
from dsh_plugins.kit import Agent, ConfigError, Context
from dsh_plugins.kit.notices import notice_once

Kind = Literal["MCP server", "allow rule", "variable", "provider", "key", "plugin"]


class Offer(NamedTuple):
    """An item that grants access or runs code, which `dsh import` brings over with consent."""

    kind: Kind
    name: str
    value: Any
    origin: str
    folder: str = ""
    """The one project that it is for, if it is not for all."""

    @property
    def slot(self) -> str:
        """What all its versions share: accepting one takes back the consent to the others."""
        return _hash([self.kind, self.name, self.folder, self.kind == "variable" or self.origin])

    @property
    def digest(self) -> str:
        return f"{self.slot}-{_hash(self)}"


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


def key_name(prefix: str, url: str) -> str:
    """Name an imported key after its host, so that a provider with a new address cannot get it."""
    return re.sub(r"[^A-Z0-9]+", "_", f"{prefix}_{host_and_port(url)}_API_KEY".upper())


class Survey:
    """All that was found for one folder: what is used, what needs consent, and what is not used."""

    def __init__(self, ctx: Context, folder: str, trusting: bool, last: "Survey | None") -> None:
        self.ctx, self.launch, self.folder, self.trusting = ctx, ctx.launch, folder, trusting
        self.home = locations.user_home(ctx.launch)
        above = locations.project_folders(folder)
        self.root = above[0]
        self.folders = [f for f in above if os.path.realpath(f) != os.path.realpath(self.home)]
        """From the repository's root down. In the home folder, `.claude` is not a project's."""
        self.rules: list[Rule] = []
        self.instructions: list[InstructionFile] = []
        self.skills: list[Place] = []
        self.commands: list[Place] = []
        self.agents: list[Place] = []
        self.hooks: list[HookFile] = []
        self.mcp_servers: dict[str, tuple[str, Json]] = {}
        self.language_servers: dict[str, Json] = {}
        self.variables: dict[str, str] = {}
        self.plugins: dict[str, Plugin] = {}
        self.installed: set[str] = set()
        """The names of the plugins that `dsh plugin add` has installed."""
        self.offers: list[Offer] = []
        self.findings: list[Finding] = []
        self.secrets: list[str] = []
        self.protected: list[str] = []
        self._program_folders: list[str] = []
        self._offered_variables: dict[tuple[str, str], Offer] = {}
        self._warnings: list[str] = []
        self._last_rules = last.rules if last else []
        self._lost_restrictions = ""
        self.imported = self.document(f"{ctx.launch.home}/{locations.IMPORTED}", warn=True)
        self._accepted = {*map(str, as_list(self.imported.get("accepted")))}

    @cached_property
    def setup(self) -> Setup:
        """The result. Read it only once the readers are done."""
        return Setup(*(getattr(self, name) for name in Setup._fields))

    def document(self, path: str, *, warn: bool = False) -> Json:
        """Read a file. A damaged one counts as empty, and is reported."""
        try:
            return read_document(path)
        except ConfigError as error:
            self.unused(path, "the whole file", str(error), warn=warn)
            return {}

    def restrictions(self, path: str) -> Json:
        """Read a file that may hold restrictions, which damage to it must not lift."""
        try:
            return read_document(path)
        except ConfigError as error:
            self.damaged(path, str(error), rb'"deny|"ask"')
            return {}

    def damaged(self, path: str, problem: str, restriction: bytes) -> None:
        """Keep the rules that a file had. If its text has a `restriction`, no session may start."""
        self.rules += [rule for rule in self._last_rules if rule.origin == path]
        self.unused(path, "the whole file", problem, warn=True)
        with contextlib.suppress(ConfigError):
            text = read_bytes(Path(path), MAX_BYTES).replace(b"\0", b"")  # it may be UTF-16
            if re.search(restriction, text, re.IGNORECASE):
                self._lost_restrictions = f"{problem} Its restrictions must hold, so dsh stops."

    def require_restrictions(self) -> None:
        if self._lost_restrictions:
            raise ConfigError(self._lost_restrictions)

    def trusted(self, folder: str, name: str) -> Json:
        """Return a project's file as the user has trusted it, or else an empty object."""
        data = trust.read(folder, name) if (trust := self.ctx.get(Trust)) else None
        try:
            return parse_document(data or b"", Path(folder, name))
        except ConfigError:
            return {}

    def used(self, origin: str, item: str, note: str = "") -> None:
        self.findings.append(Finding("used", origin, item, note))

    def unused(self, origin: str, item: str, reason: str, *, warn: bool = False) -> None:
        """Record what dsh cannot use. With `warn`, each session tells the user."""
        self.findings.append(Finding("unused", origin, item, reason))
        if warn:
            told = origin in reason
            self._warnings.append(reason if told else f"{origin}: {item} is not used: {reason}")

    def unused_keys(self, origin: str, document: Json, known: Iterable[str], at: str = "") -> None:
        if keys := sorted(document.keys() - {*known, "$schema"}):
            names = ", ".join(at + key for key in keys)
            self.unused(origin, f"settings: {names}", "dsh has no equivalent, or its own setting.")

    def offer(self, offer: Offer) -> bool:
        """Record something for `dsh import`, and say whether the user has accepted it already."""
        self.offers.append(offer)
        return self.is_accepted(offer)

    def is_accepted(self, offer: Offer) -> bool:
        return offer.digest in self._accepted

    def is_from_project(self, offer: Offer) -> bool:
        """Say whether a file of the project offers it, which a stranger may have written."""
        return bool(offer.folder) and offer.origin != locations.claude_state(self.launch)

    def offer_server(self, name: str, entry: Json, origin: str, folder: str = "") -> None:
        """Offer a server. A project's stays in its place; any other is copied to `mcp.json`."""
        accepted = self.offer(Offer("MCP server", name, entry, origin, folder))
        if self.trusting or (accepted and folder):
            self.mcp_servers[name] = origin, entry

    def offer_variables(self, variables: Json, origin: str, folder: str) -> None:
        for name, value in self.usable_variables(variables, origin).items():
            if other := self._offered_variables.get((name, folder)):
                self.offers.remove(other)
                if other.value != value:
                    self.unused(other.origin, f"variable {name}", f"{origin} overrides it.")
            offer = Offer("variable", name, value, origin, folder)
            self._offered_variables[name, folder] = offer
            self.offer(offer)

    def usable_variables(self, variables: Json, origin: str) -> dict[str, str]:
        """Return the variables that an environment can hold, and report the others."""
        usable = {}
        for name, value in variables.items():
            if name.isidentifier() and isinstance(value, str | int | float):
                text = value if isinstance(value, str) else json.dumps(value)
                usable[name] = text.replace("\0", "")
            else:
                self.unused(origin, f"variable {name}", "it needs a plain name and a text value.")
        return usable

    def add_plugin(self, id: str, read: Callable[[], Plugin], *, installed: bool = False) -> None:
        """Read and use a plugin. Unless dsh has `installed` it, its programs need consent."""
        try:
            plugin = read()
        except ConfigError as error:
            self.unused(id, "the plugin", str(error), warn=True)
            return
        hooks = [file._replace(plugin=plugin.name) for file in plugin.hooks]
        if first := self.plugins.get(plugin.name):
            if plugin.name not in self.installed:  # its hooks may be guards that the other lacks
                self.hooks += hooks
            self.unused(plugin.id, "plugin", f"{first.id} has the same name, and is used.")
            return
        self.plugins[plugin.name] = plugin
        self.skills += plugin.skills
        self.commands += plugin.commands
        self.agents += plugin.agents
        self.installed |= {plugin.name} if installed else set()
        self.hooks += [file._replace(layer="installed") if installed else file for file in hooks]
        self.protected.append(plugin.root)
        programs = {"mcp": plugin.mcp_servers, "lsp": plugin.language_servers, "bin": plugin.bin}
        offer = Offer("plugin", plugin.id, programs, plugin.id)
        if any(programs.values()) and (installed or self.offer(offer) or self.trusting):
            self.mcp_servers |= {name: (plugin.id, e) for name, e in plugin.mcp_servers.items()}
            self.language_servers |= plugin.language_servers
            self._program_folders += [plugin.bin] if plugin.bin else []
            if plugin.data in str(plugin.mcp_servers):
                with contextlib.suppress(OSError):  # its server then fails, and says why
                    os.makedirs(plugin.data, exist_ok=True)

    def show_warnings(self, agent: Agent) -> None:
        for text in self._warnings:
            notice_once(agent, text)

    def adjusted(self, policy: Policy) -> Policy:
        """Open the user's skills and plugins to commands, and keep the agent from its own rules."""
        return policy._replace(
            readable=(*policy.readable, *self._readable),
            protected=(*policy.protected, *self._protected),
            secrets=(*policy.secrets, *self.secrets),
            variables=(*policy.variables, *map("=".join, self.variables.items())),
            program_folders=(*policy.program_folders, *self._program_folders),
        )

    @cached_property
    def _protected(self) -> list[str]:
        files = (rule.origin for rule in self.rules if rule.verdict != "allow")
        return list(dict.fromkeys([*self.protected, *files]))

    @cached_property
    def _readable(self) -> list[str]:
        paths = [plugin.root for plugin in self.plugins.values()]
        for place in (*self.skills, *self.commands):
            if place.project is None and not place.plugin:
                # People often link their skills in from a repository of dotfiles.
                skills = [file.parent for file in Path(place.path).glob("*/SKILL.md")]
                paths += [place.path, *(str(skill) for skill in skills if skill.is_symlink())]
        return list(dict.fromkeys([*paths, *map(os.path.realpath, paths)]))
