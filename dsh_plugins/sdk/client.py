"""Starts a runtime and opens sessions in it, for blocking and async callers alike."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from dsh_hookspecs.session_query import FileChange
from dsh_plugins.sdk.options import SessionOptions
from dsh_plugins.sdk.runtime import Runtime
from dsh_plugins.sdk.turns import NOT_WAITING, OpenSession, Turn, prompt_params
from dsh_plugins.sdk.values import Json, Options, Prompt, Result, StoredSession, StrPath
from dsh_plugins.sdk.waiting import Mailbox

# With -P, no module of the workspace can stand in for one of ours.
_OWN_COMMAND = (sys.executable, "-P", "-m", "dsh_core")


class Client:
    """Starts the runtime, which is a `dsh sdk` process, in the workspace `cwd`.

    `env` is added to your program's environment. `arguments` are flags, such as `--trust`.
    """

    _mailbox: ClassVar[type[Mailbox]]

    def __init__(
        self,
        cwd: StrPath = ".",
        *,
        home: StrPath | None = None,
        env: Mapping[str, str] = {},
        patches: Sequence[StrPath] = (),
        profile: str = "sdk",
        arguments: Sequence[str] = (),
        command: Sequence[str] = _OWN_COMMAND,
    ) -> None:
        for name, value in {"patches": patches, "arguments": arguments, "command": command}.items():
            if isinstance(value, str):  # it would be taken apart into letters
                raise TypeError(f"{name} must be a list, such as [{value!r}]")
        flags = [f"--patch={os.path.abspath(patch)}" for patch in patches]
        variables = {**os.environ, **env, **({"DSH_HOME": os.path.abspath(home)} if home else {})}
        argv = [*command, "--profile", profile, *flags, *arguments]
        self._sessions: dict[str, OpenSession] = {}
        self._runtime = Runtime(argv, os.fspath(cwd), variables, self._route)

    @property
    def pid(self) -> int:
        """The process id of the runtime."""
        return self._runtime.process.pid

    def _route(self, message: Json) -> None:
        params = message.get("params", {})
        session = self._sessions.get(params.get("rootSessionId") or params.get("sessionId"))
        if not (session and session.take(message)) and "id" in message:
            self._runtime.send({"id": message["id"], **NOT_WAITING})

    async def _request(self, method: str, **params: object) -> Json:
        return await self._runtime.call(method, params, self._mailbox())

    async def _open(
        self, method: str, output: Any, options: Options, **params: object
    ) -> OpenSession:
        setup = SessionOptions(options, output, can_await=self._mailbox.can_await)
        id = (await self._request(method, options=setup.wire, **params))["sessionId"]
        return OpenSession(id, self._runtime, setup, self._mailbox, self._sessions)

    async def _run(self, prompt: Prompt, output: Any, options: Options) -> Result[Any]:
        params = prompt_params(prompt)
        session = await self._open("session/new", output, options)
        try:
            return await Turn[Any](session, params)._finish()
        finally:
            await session.close()

    async def _stored(self) -> list[StoredSession]:
        rows = (await self._request("session/list"))["sessions"]
        return [StoredSession(r["sessionId"], r["title"], r["turns"], r["updatedAt"]) for r in rows]

    async def _changes(self, id: str, turn: int | None) -> list[FileChange]:
        rows = (await self._request("session/changes", sessionId=id, turn=turn))["changes"]
        return [FileChange(**row) for row in rows]

    async def _close(self) -> None:
        await self._mailbox.block_on(self._runtime.close)
