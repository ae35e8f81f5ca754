"""Reads the entries of `.mcp.json`, as other agents write them."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from dsh_core.secrets import MASK
from dsh_hookspecs import Json
from dsh_plugins.bridges.documents import as_object, map_texts
from dsh_plugins.bridges.masking import secrets_of
from dsh_plugins.kit import ConfigError

MAX_SERVERS = 100
UNDELIVERED, SESSION_EXPIRED, REFUSED = -1, -2, -3
"""The JSON-RPC error numbers that dsh reports when a server gives no answer of its own."""
_VARIABLE = re.compile(r"\$\{(?:env[:.])?(\w+)(?::-((?:(?!\$\{)[^}])*))?\}")
_NOUNS: dict[type, str] = {str: "text", list: "a list", dict: "an object", bool: "true or false"}
_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}
_USED_KEYS = {"type", "command", "args", "env", "cwd", "url", "headers", "oauth", "timeout"}
_USED_KEYS |= {"startupTimeout", "enabled", "disabled", "enabledTools", "disabledTools"}
_USED_OAUTH_KEYS = {"clientId", "clientSecret", "callbackPort", "scopes"}
_LABELS = {"description", "name", "title", "note"}


class OAuthConfig(NamedTuple):
    """The client that the user has registered, for a server that does not register new ones."""

    client_id: str
    client_secret: str
    callback_port: int
    scopes: tuple[str, ...]


class ServerConfig(NamedTuple):
    """A checked entry."""

    transport: str
    argv: tuple[str, ...]
    env: Mapping[str, str]
    cwd: str
    url: str
    headers: Mapping[str, str]
    seconds: float
    start_seconds: float | None
    oauth: OAuthConfig
    enabled_tools: tuple[str, ...] | None
    disabled_tools: tuple[str, ...]
    root: str
    """The folder that the server is told to work on."""

    @property
    def is_remote(self) -> bool:
        return self.transport != "stdio"

    def offers(self, tool: object) -> bool:
        is_enabled = self.enabled_tools is None or tool in self.enabled_tools
        return is_enabled and tool not in self.disabled_tools

    def masked(self, text: str) -> str:
        """Take the entry's secrets out of a failure, in which a server may repeat its settings."""
        for secret in secrets_of(self._asdict() | {"args": [*self.argv]}):
            text = text.replace(secret, MASK)
        return text


def entries(document: Json, path: str) -> Json:
    """Return the servers in a file, by name."""
    servers = document.get("mcpServers", document.get("servers", document))
    if not isinstance(servers, dict):
        raise ConfigError(path + ' must look like {"mcpServers": {"NAME": {"command": "..."}}}.')
    if len(servers) > MAX_SERVERS:
        raise ConfigError(f"{path} names over {MAX_SERVERS} servers. Remove some.")
    return servers


def is_turned_off(entry: Any) -> bool:
    return _field(as_object(entry), "disabled", bool) or as_object(entry).get("enabled") is False


def expanded(value: Any, env: Mapping[str, str]) -> Any:
    """Fill in `${NAME}` and `${NAME:-default}` everywhere in a JSON value."""

    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name not in env and default is None:
            raise ConfigError(f"the variable {name} is not set. Set it, or write ${{{name}:-}}.")
        return env.get(name) or default or ""

    return map_texts(value, lambda text: _VARIABLE.sub(fill, text))


def parse(entry: Any, workspace: str = "") -> ServerConfig:
    """Check a server's entry. Unknown keys are ignored, since other programs may use them."""
    if not isinstance(entry, dict):
        raise ConfigError("it must be an object with a command or a url.")
    command, url = _field(entry, "command", str).strip(), _field(entry, "url", str).strip()
    kind = _field(entry, "type", str) or ("stdio" if command else "http")
    transport = _TRANSPORTS.get(re.sub(r"[\s_-]", "", kind.lower()))
    if transport is None:
        raise ConfigError(f"the type {kind!r} is not supported. Use stdio, http or sse.")
    if not (command if transport == "stdio" else url.lower().startswith(("http://", "https://"))):
        raise ConfigError("it needs a command, or a url that starts with http:// or https://.")
    headers = {k.lower(): _word(v, "headers") for k, v in _field(entry, "headers", dict).items()}
    return ServerConfig(
        transport,
        (command, *_words(entry, "args")),
        {name: _word(value, "env") for name, value in _field(entry, "env", dict).items()},
        os.path.normpath(os.path.join(workspace, _field(entry, "cwd", str))),
        url,
        {name: value.strip() for name, value in headers.items() if value.strip()},
        _seconds(entry.get("timeout") or 60_000),
        _seconds(entry["startupTimeout"]) if entry.get("startupTimeout") else None,
        _oauth(_field(entry, "oauth", dict)),
        None if entry.get("enabledTools") is None else _words(entry, "enabledTools"),
        _words(entry, "disabledTools"),
        workspace,
    )


def unused_keys(entry: Any) -> list[str]:
    """List the settings of an entry that have no effect in dsh, such as `headersHelper`."""
    inner = as_object(as_object(entry).get("oauth")).keys() - _USED_OAUTH_KEYS
    outer = as_object(entry).keys() - _USED_KEYS - _LABELS
    return sorted([*outer, *(f"oauth.{key}" for key in inner)])


def check(entry: Any) -> None:
    """Check an entry whose variables may be set only when it is used. Raises ConfigError."""
    names = [name for name, default in _VARIABLE.findall(str(entry)) if not default]
    if isinstance(entry, dict):  # the placeholder below passes as a URL, but not as a number
        entry = {k: v for k, v in entry.items() if k != "timeout" or "${" not in str(v)}
    parse(expanded(entry, dict.fromkeys(names, "https://variable")))


def _oauth(entry: Json) -> OAuthConfig:
    port, scopes = _word(entry.get("callbackPort") or 0, "oauth"), entry.get("scopes")
    if not (port.isdecimal() and len(port) < 6 and int(port) < 2**16):
        raise ConfigError("callbackPort must be the number of a port.")
    return OAuthConfig(
        _field(entry, "clientId", str),
        _field(entry, "clientSecret", str),
        int(port),
        tuple(scopes.split()) if isinstance(scopes, str) else _words(entry, "scopes"),
    )


def _words(entry: Json, key: str) -> tuple[str, ...]:
    return tuple(_word(item, key) for item in _field(entry, key, list))


def _seconds(timeout: Any) -> float:
    """Convert a timeout from milliseconds. A small number is in seconds, as some programs do."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if (number := float(timeout)) > 0:
            return number / 1000 if number >= 1000 else number
    raise ConfigError("timeout must be a number of milliseconds.")


def _field(entry: Json, key: str, kind: type) -> Any:
    value = entry.get(key)
    if value is not None and not isinstance(value, kind):
        raise ConfigError(f"{key} must be {_NOUNS[kind]}.")
    return value or kind()


def _word(value: Any, key: str) -> str:
    if not isinstance(value, str | int | float):
        raise ConfigError(f"each value in {key} must be text.")
    return str(value).lower() if isinstance(value, bool) else str(value)
