"""Runs one language server in the sandbox, and sends it queries."""

import itertools
import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import trio

from dsh_core.tasks import Signal
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Policy, Subprocess
from dsh_plugins.bridges.documents import as_object
from dsh_plugins.bridges.lsp.changes import FileChanges
from dsh_plugins.kit import ToolError
from dsh_plugins.kit.jsonrpc import ContentLength, Peer
from dsh_plugins.kit.rpc_process import NOT_FOUND, ProgramEnded, open_program

_DIAGNOSTICS_SECONDS = 5
_QUIET_SECONDS = 1.2
_CAPABILITIES = {
    "general": {"positionEncodings": ["utf-16"]},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
    },
    "textDocument": {
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "definition": {"linkSupport": True},
        "implementation": {"linkSupport": True},
        "publishDiagnostics": {"versionSupport": True},
    },
}


def uri_of(path: str) -> str:
    return f"file://{quote(path, errors='surrogateescape')}"


def path_of(uri: str) -> str:
    return unquote(urlsplit(uri).path) if uri.startswith("file:") else uri


class LanguageServer:
    _peer: Peer
    _changes: FileChanges

    def __init__(self, command: Command, options: Any) -> None:
        self._command, self._options = command, options
        self._capabilities: Json = {}
        self._failure: DshError | None = None
        self._settled = trio.Event()
        self._asking = trio.Lock()
        self._versions = itertools.count(1)
        self._published: dict[str, Json] = {}
        """The latest diagnostics of the file that is open for them."""
        self._publishing = Signal()

    async def run(self, subprocess: Subprocess, policy: Policy) -> None:
        root = uri_of(policy.workspace)
        folders = [{"uri": root, "name": posixpath.basename(policy.workspace)}]
        methods = {
            "workspace/configuration": lambda params: [None] * len(params["items"]),
            "workspace/workspaceFolders": lambda params: folders,
            "client/registerCapability": lambda params: None,
            "client/unregisterCapability": lambda params: None,
            "window/workDoneProgress/create": lambda params: None,
            "textDocument/publishDiagnostics": self._note_diagnostics,
        }
        greeting = {
            "processId": None,  # ours means nothing inside the sandbox
            "rootUri": root,
            "workspaceFolders": folders,
            "capabilities": _CAPABILITIES,
            "initializationOptions": self._options,
        }
        try:
            self._changes = FileChanges(subprocess, policy)
            await self._changes.since_last_call()  # before the server reads any of them
            async with open_program(
                subprocess, self._command, policy, methods, ContentLength()
            ) as self._peer:
                reply = await self._peer.request("initialize", greeting)
                self._capabilities = as_object(as_object(reply).get("capabilities"))
                self._peer.notify("initialized", {})
                self._settled.set()
                await self._peer.wait_closed()
        except DshError as error:
            self._failure = error
        finally:
            self._settled.set()

    async def installed(self) -> bool:
        """Wait for the start, and say whether the program exists. Raises if it does not work."""
        await self._settled.wait()
        if isinstance(self._failure, ProgramEnded) and self._failure.status == NOT_FOUND:
            return False
        if self._failure:
            raise ToolError(f"{self._command.argv[0]} failed: {self._failure}", "LSP_FAILED")
        return True

    async def ask(self, method: str, path: str, language: str, text: str, position: Json) -> Any:
        """Send a query. The file is opened just for it, so the server never has a stale copy."""
        name, peer, document = self._command.argv[0], self._peer, {"uri": uri_of(path)}
        if self._capabilities.get(f"{method}Provider") in (None, False):
            raise ToolError(f"{name} cannot look for the {method}.", "LSP_UNSUPPORTED")
        params: Json = {"textDocument": document, "position": position}
        if method == "references":
            params["context"] = {"includeDeclaration": True}
        async with self._opened(path, language, text):
            try:
                return await peer.request(
                    f"textDocument/{method}",
                    params,
                    on_cancel=lambda id: peer.notify("$/cancelRequest", {"id": id}),
                )
            except DshError as error:
                raise ToolError(f"{name} failed: {error}", "LSP_FAILED") from error

    @property
    def is_ready(self) -> bool:
        return self._settled.is_set() and not self._failure

    async def diagnostics(self, path: str, language: str, text: str) -> list[Json] | None:
        """Return what the server finds wrong with a text, or None if it does not say in time."""
        async with self._opened(path, language, text) as version:
            self._published = {path: {}}

            def has_answered() -> bool:
                latest = self._published[path]
                return bool(latest) and latest.get("version") in (None, version)

            def is_certain() -> bool:
                """An empty list without a version may only be the answer to an earlier close."""
                latest = self._published[path]
                return bool(latest.get("diagnostics")) or latest.get("version") == version

            with trio.move_on_after(_DIAGNOSTICS_SECONDS):
                await self._publishing.until(has_answered)
                with trio.move_on_after(_QUIET_SECONDS):
                    await self._publishing.until(is_certain)
                return list(self._published[path].get("diagnostics") or ())
        return None

    def _note_diagnostics(self, params: Json) -> None:
        if (path := path_of(params["uri"])) in self._published:
            self._published[path] = params
            self._publishing.notify()

    @asynccontextmanager
    async def _opened(self, path: str, language: str, text: str) -> AsyncIterator[int]:
        """Open one file at a time, after naming the other files that have changed on disk."""
        async with self._asking:
            if changed := await self._changes.since_last_call():
                changes = [{"uri": uri_of(path), "type": how} for path, how in changed]
                self._peer.notify("workspace/didChangeWatchedFiles", {"changes": changes})
            document, version = {"uri": uri_of(path)}, next(self._versions)
            opened = {**document, "languageId": language, "version": version, "text": text}
            self._peer.notify("textDocument/didOpen", {"textDocument": opened})
            try:
                yield version
            finally:
                self._peer.notify("textDocument/didClose", {"textDocument": document})
