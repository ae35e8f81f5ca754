"""The `lsp` tool: definitions, references and types, from a language server."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

import attrs

from dsh_core.wording import snake_case
from dsh_hookspecs import Json, Next
from dsh_hookspecs.checks import Check, NonEmptyText
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Fs, Policy, SandboxPolicy, Subprocess
from dsh_hookspecs.setups import Setups
from dsh_hookspecs.tools import Tools
from dsh_plugins.bridges.lsp.diagnostics import new_diagnostics
from dsh_plugins.bridges.lsp.server import LanguageServer, path_of
from dsh_plugins.kit import (
    Agent,
    Context,
    ToolCall,
    ToolError,
    ToolResult,
    hookimpl,
    inject,
    plugin,
    tool,
)
from dsh_plugins.kit.lineage import ancestry

MAX_LOCATIONS = 100
MAX_HOVER_CHARS = 16_000
MAX_FILE_BYTES = 4 * 1024 * 1024
_MAX_CHECKED_FILES = 5
_METHODS = {
    "goToDefinition": "definition",
    "findReferences": "references",
    "goToImplementation": "implementation",
    "hover": "hover",
}
_Key = tuple[Agent, Policy, int]
"""Each agent and sandbox has its own servers. The number is a place in the list of choices."""
_Serving = tuple[LanguageServer, str]
_Extension = Annotated[
    str,
    Check(lambda text: text[:1] == "." and text == text.lower(), "like .py, in lower case"),
]


@attrs.frozen
class Server:
    command: NonEmptyText
    extension_to_language: Mapping[_Extension, NonEmptyText]
    args: Sequence[str] = ()
    env: Mapping[str, str] = attrs.field(factory=dict)
    initialization_options: Any = None


_PYTHON = {".py": "python", ".pyi": "python"}
_SCRIPT = {".ts": "typescript", ".tsx": "typescriptreact", ".jsx": "javascriptreact"}
_SCRIPT |= dict.fromkeys((".js", ".mjs", ".cjs"), "javascript")
_C = {".c": "c", ".h": "c"} | dict.fromkeys((".cc", ".cpp", ".cxx", ".hpp"), "cpp")
KNOWN = (
    Server("pyright-langserver", _PYTHON, ["--stdio"]),
    Server("jedi-language-server", _PYTHON),
    Server("pylsp", _PYTHON),
    Server("typescript-language-server", _SCRIPT, ["--stdio"]),
    Server("gopls", {".go": "go"}),
    Server("rust-analyzer", {".rs": "rust"}),
    Server("clangd", _C),
)


@plugin
class Lsp:
    ctx: Context = inject()
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    sandbox_policy: SandboxPolicy = inject()
    servers: Mapping[str, Server] = attrs.field(factory=dict)
    """Servers to try before the known ones. The first that is installed handles a file."""

    def apply(self, ctx: Context) -> None:
        self._running: dict[_Key, LanguageServer] = {}

    @tool(read_only=True, timeout=60, kind="search", subject="file_path")
    async def lsp(
        self,
        call: ToolCall,
        operation: Literal["goToDefinition", "findReferences", "goToImplementation", "hover"],
        file_path: str,
        line: Annotated[int, {"minimum": 1}],
        character: Annotated[int, "In UTF-16 units", {"minimum": 1}],
    ) -> ToolResult:
        """Ask a language server about the symbol at a position. Both numbers count from 1."""
        policy = self.sandbox_policy.for_call(call)
        path = await self.fs.resolve(file_path, call.agent.cwd)
        text = await self._text(path, policy)
        if line > text.count("\n") + 1:
            raise ToolError(f"{path} has no line {line}.", "INVALID_ARGS")
        server, language = await self._server(call.agent, policy, path)
        position = {"line": line - 1, "character": character - 1}
        found = await server.ask(_METHODS[operation], path, language, text, position)
        if operation == "hover":
            words = _hover_text(found["contents"])[:MAX_HOVER_CHARS] if found else ""
            return ToolResult(words or "Nothing is known about that position.", words)
        places = [found] if isinstance(found, dict) else found or []
        rows = list(dict.fromkeys(_row(place, call.agent.cwd) for place in places))
        rest = [f"({len(rows) - MAX_LOCATIONS} more)"] if len(rows) > MAX_LOCATIONS else []
        return ToolResult("\n".join(rows[:MAX_LOCATIONS] + rest) or "No locations.", rows)

    @hookimpl
    async def tools_execute(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult | None:
        """Add the errors and warnings that an edit brought, if the file's server is running."""
        if not any(agent is call.agent for agent, _, _ in self._running):
            return None
        action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
        policy, files = self.sandbox_policy.for_agent(call.agent), []
        for given in action.paths[:_MAX_CHECKED_FILES] if action.kind == "edit" else ():
            with suppress(ToolError):
                path = await self.fs.resolve(given, call.agent.cwd)
                if running := self._running_server(call.agent, policy, path):
                    exists = await self.fs.stat(path, policy)
                    files.append((path, await self._text(path, policy) if exists else "", *running))
        result = await call_next()
        reports = []
        for path, before, server, language in () if result.error else files:
            # The edit is made, whatever became of the file and whatever the server sends.
            with suppress(DshError, LookupError, TypeError, AttributeError):
                after = await self._text(path, policy)
                found = await new_diagnostics(server, path, language, before, after)
                reports += [f"{path.removeprefix(f'{call.agent.cwd}/')}:{line}" for line in found]
        if not reports:
            return result
        text = "\n".join([result.text, "The language server reports new problems:", *reports])
        return result._replace(text=text)

    def _choices(
        self, agent: Agent, policy: Policy, path: str
    ) -> Iterator[tuple[_Key, Server, str]]:
        """Yield the servers for a file, with its language: configured, of plugins, then known."""
        setups, folder = self.ctx.get(Setups), ancestry(agent)[-1].session.info.cwd
        entries = setups.at(folder).language_servers.values() if setups else ()
        of_plugins = [Server(**{snake_case(k): v for k, v in entry.items()}) for entry in entries]
        for number, choice in enumerate([*self.servers.values(), *of_plugins, *KNOWN]):
            if language := choice.extension_to_language.get(posixpath.splitext(path)[1].lower()):
                yield (agent, policy, number), choice, language

    def _running_server(self, agent: Agent, policy: Policy, path: str) -> _Serving | None:
        for key, _, language in self._choices(agent, policy, path):
            if (server := self._running.get(key)) and server.is_ready:
                return server, language
        return None

    async def _text(self, path: str, policy: Policy) -> str:
        async with self.fs.open(path, policy) as file:
            if file.info.size > MAX_FILE_BYTES:
                raise ToolError(f"{path} is over 4 MiB.", "FS_TOO_LARGE")
            data = b""
            while part := await file.read(MAX_FILE_BYTES):
                data += part
        return data.decode("utf-8-sig", "replace")

    async def _server(self, agent: Agent, policy: Policy, path: str) -> _Serving:
        tried, extension = [], posixpath.splitext(path)[1]
        for key, choice, language in self._choices(agent, policy, path):
            server = self._running.get(key) or self._start(key, choice)
            if await server.installed():
                return server, language
            tried.append(choice.command)
        wanted = " or ".join(tried) or "one, and name it in the row tool-lsp"
        raise ToolError(
            f"there is no language server for {extension or 'such'} files. Use grep, or have the"
            f" user install {wanted}.",
            "LSP_UNAVAILABLE",
        )

    def _start(self, key: _Key, choice: Server) -> LanguageServer:
        agent, policy, _ = key
        command = Command([choice.command, *choice.args], policy.workspace, choice.env, stdin=True)
        server = self._running[key] = LanguageServer(command, choice.initialization_options)

        async def run() -> None:
            try:
                await server.run(self.subprocess, policy)
            finally:
                del self._running[key]

        self.ctx.within(agent.ctx).spawn(run)
        return server


def _row(place: Json, cwd: str) -> str:
    """Format a Location or a LocationLink as `path:line:column`."""
    path = path_of(place.get("targetUri") or place["uri"]).removeprefix(f"{cwd}/")
    start = (place.get("targetSelectionRange") or place["range"])["start"]
    return f"{path}:{start['line'] + 1}:{start['character'] + 1}"


def _hover_text(contents: Any) -> str:
    if isinstance(contents, list):
        return "\n\n".join(map(_hover_text, contents))
    return str(contents["value"] if isinstance(contents, dict) else contents).strip()
