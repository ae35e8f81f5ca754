"""Tells the model what AGENTS.md and CLAUDE.md say: the user's own, then the project's."""

import os
import posixpath
from collections.abc import Sequence
from typing import Annotated
from weakref import WeakKeyDictionary

from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.checks import Check, NonNegativeInt
from dsh_hookspecs.execution import Fs, Policy, SandboxPolicy
from dsh_hookspecs.setups import InstructionFile, Setups
from dsh_plugins.kit import (
    Agent,
    Context,
    ToolCall,
    ToolError,
    ToolResult,
    hookimpl,
    inject,
    plugin,
)

_SOURCE = "fact:instructions:"
_FileName = Annotated[str, Check(str.strip, "the name of a file, such as AGENTS.md")]


class _Known:
    """The instruction files that one agent has found so far."""

    def __init__(self, root: str) -> None:
        self.root, self.turn = root, -1
        self.own: dict[str, str] = {}
        self.folders: dict[str, dict[str, str]] = {root: {}}
        """From the repository's root down to where the agent has worked, each with its texts."""
        self.unread: list[str] = []
        self.facts: dict[str, str] = {}
        self.others: dict[InstructionFile, dict[str, str]] = {}
        """The texts of the other products' files that apply."""
        self.waiting: list[InstructionFile] = []
        """The files that apply only once the agent works on a path that matches."""
        self.touched: list[str] = []

    def enter(self, folder: str) -> None:
        new = []
        while folder not in self.folders and folder.startswith(posixpath.join(self.root, "")):
            new.append(folder)
            folder = posixpath.dirname(folder)
        self.folders |= {folder: {} for folder in reversed(new)}
        self.unread += new


@plugin
class Instructions:
    fs: Fs = inject()
    sandbox_policy: SandboxPolicy = inject()
    system_prompt: SystemPrompt = inject()
    file_names: Sequence[_FileName] = (
        "AGENTS.md",
        "CLAUDE.md",
        "AGENTS.local.md",
        "CLAUDE.local.md",
    )
    max_bytes: NonNegativeInt = 65_536
    """The limit for all files together. The most general files are cut first."""

    def apply(self, ctx: Context) -> None:
        self._known = WeakKeyDictionary[Agent, _Known]()
        self._early = WeakKeyDictionary[Agent, list[str]]()
        self._names = [spelled for name in self.file_names for spelled in _spellings(name)]
        self.system_prompt.fact("instructions", self._facts)

    @hookimpl
    def tools_result(self, call: ToolCall, result: ToolResult) -> None:
        """Note the path of a read or an edit, since that folder's instructions now apply."""
        path = (result.meta or {}).get("observed", {}).get("path", "")
        if path and (known := self._known.get(call.agent)) is None:
            self._early.setdefault(call.agent, []).append(path)  # a command's `@path` was read
        elif path and known:
            folder, name = posixpath.split(path)
            known.enter(folder)
            if known.waiting or known.turn != call.agent.session.turn:
                known.touched.append(path)
            if name in self._names and folder in known.folders:
                known.unread.append(folder)

    async def _facts(self, agent: Agent) -> dict[str, str]:
        known = self._known.get(agent)
        if known and known.turn == agent.session.turn and not (known.unread or known.touched):
            return known.facts
        policy = self.sandbox_policy.for_agent(agent)
        if known is None:
            known = self._known[agent] = _Known(await self._root(policy))
            self._remember(known, agent)
            known.touched = self._early.pop(agent, [])
        if known.turn != agent.session.turn:
            known.enter(agent.cwd)
            own = [f"{agent.ctx.launch.home}/{name}" for name in self._names]
            known.own = await self._read(agent, list(filter(os.path.exists, own)), policy, None)
            known.turn, known.unread = agent.session.turn, list(known.folders)
            await self._read_others(agent, known, policy)
        if known.touched:
            await self._read_matching(agent, known, policy)
        for folder in dict.fromkeys(known.unread):
            replaced = {file.replaces for file in known.others}
            paths = [posixpath.join(folder, name) for name in self._names]
            paths = [path for path in paths if path not in replaced]
            found = [path for path in paths if await self._exists(path, policy)]
            known.folders[folder] = await self._read(agent, found, policy, known.root)
        known.unread.clear()
        facts = self._within_budget(known)
        gone = (path for path in known.facts if path not in facts)
        known.facts = {path: f"The instructions from {path} no longer hold." for path in gone}
        known.facts |= facts
        return known.facts

    async def _read_others(self, agent: Agent, known: _Known, policy: Policy) -> None:
        """Read what Claude Code and Codex would. A product counts if `file_names` has its file."""
        files = setups.of(agent).instructions if (setups := agent.ctx.get(Setups)) else ()
        known.others, known.waiting = {}, []
        for file in files:
            is_agents_file = posixpath.basename(file.path).startswith("AGENTS.")
            if ("AGENTS.md" if is_agents_file else "CLAUDE.md") not in self._names:
                continue
            if file.globs and file.path not in known.facts:
                known.waiting.append(file)
            else:
                known.others[file] = await self._read(agent, [file.path], policy, file.project)

    async def _read_matching(self, agent: Agent, known: _Known, policy: Policy) -> None:
        from dsh_plugins.kit.path_globs import matches

        paths, known.touched = known.touched, []
        workspace = await self.fs.resolve(".", policy.workspace)
        for file in list(known.waiting):
            if any(matches(file.globs, path, workspace, "~") for path in paths):
                known.waiting.remove(file)
                known.others[file] = await self._read(agent, [file.path], policy, file.project)

    def _remember(self, known: _Known, agent: Agent) -> None:
        """Note what a resumed session was told, so that changed and removed files are noticed."""
        for message in agent.session.history:
            if message.source.startswith(_SOURCE):
                path = message.source.removeprefix(_SOURCE)
                known.facts[path] = message.text
                if posixpath.basename(path) in self._names:
                    known.enter(posixpath.dirname(path))

    async def _root(self, policy: Policy) -> str:
        folder = policy.workspace
        try:
            while not await self.fs.stat(f"{folder}/.git", policy):
                if (folder := posixpath.dirname(folder)) == "/":
                    return policy.workspace
        except ToolError:
            return policy.workspace
        return folder

    async def _exists(self, path: str, policy: Policy) -> bool:
        try:
            return await self.fs.stat(path, policy) is not None
        except ToolError:
            return True  # reading it will tell the user what is wrong

    async def _read(
        self, agent: Agent, paths: list[str], policy: Policy, project: str | None
    ) -> dict[str, str]:
        if not paths:
            return {}
        from dsh_plugins.context.instruction_files import Reader

        return await Reader(agent, self.fs, policy, project, self.max_bytes).read(paths)

    def _within_budget(self, known: _Known) -> dict[str, str]:
        first_paths: dict[str, str] = {}  # CLAUDE.md is often a link to AGENTS.md, or a copy
        own = [texts for file, texts in known.others.items() if file.project is None]
        shared = [texts for file, texts in known.others.items() if file.project]
        for texts in filter(None, (*own, known.own, *shared, *known.folders.values())):
            for path, text in texts.items():
                if text:
                    first_paths.setdefault(text, path)
        facts, room = {}, self.max_bytes
        for text, path in reversed(first_paths.items()):
            data = text.encode()
            if len(data) > room:
                text = data[:room].decode(errors="ignore")
                text += f"\n[Cut for length. Read {path} for the rest.]"
            facts[path] = f"Follow these instructions from {path}:\n\n{text}"
            room = max(0, room - len(data))
        return dict(reversed(facts.items()))


def _spellings(name: str) -> list[str]:
    """List a name's letter cases. Each costs a look-up per folder, so `.local` forms get one."""
    if ".local." in name:
        return [name]
    return list(dict.fromkeys([name, name.lower(), name.capitalize()]))
