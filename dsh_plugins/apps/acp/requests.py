"""The requests of an editor, with the fields that dsh reads."""

from collections.abc import Sequence
from typing import Annotated

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.checks import Check
from dsh_plugins.apps.rpc.requests import SessionRequest, parse, real_folder

_CURSOR = Check(lambda text: text.isdecimal() and len(text) < 10, "an earlier `nextCursor`")


@attrs.frozen
class Initialize:
    client_capabilities: Json = attrs.Factory(dict)


@attrs.frozen
class _Server:
    name: str
    env: Sequence[Json] = ()
    headers: Sequence[Json] = ()


@attrs.frozen
class _Pair:
    name: str
    value: str


@attrs.frozen
class New:
    cwd: str = attrs.field(converter=real_folder)
    mcp_servers: Sequence[Json] = ()

    def servers(self) -> dict[str, Json]:
        """Return entries as in `.mcp.json`, which has objects where ACP has lists of pairs."""
        entries = {}
        for entry in self.mcp_servers:
            server = parse(_Server, entry, "mcpServers")
            entries[server.name] = entry | {
                key: dict(attrs.astuple(parse(_Pair, pair, key)) for pair in pairs)
                for key, pairs in (("env", server.env), ("headers", server.headers))
            }
        return entries


@attrs.frozen(kw_only=True)
class Reopen(New):
    session_id: str


@attrs.frozen
class ListSessions:
    cwd: str | None = attrs.field(default=None, converter=real_folder)
    cursor: Annotated[str, _CURSOR] = "0"


@attrs.frozen
class Prompt(SessionRequest):
    prompt: Sequence[Json] = ()


@attrs.frozen
class SetMode(SessionRequest):
    mode_id: str


@attrs.frozen
class SetOption(SessionRequest):
    config_id: str
    value: str
