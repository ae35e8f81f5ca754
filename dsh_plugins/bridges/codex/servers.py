"""Translates an MCP server of Codex into an entry of `.mcp.json`."""

from dsh_hookspecs import Json
from dsh_plugins.bridges.documents import as_list, as_object

_SAME = ("type", "command", "args", "cwd", "url", "enabled")
_RENAMED = {"enabled_tools": "enabledTools", "disabled_tools": "disabledTools"}
_SECONDS = {"tool_timeout_sec": "timeout", "startup_timeout_sec": "startupTimeout"}
_OTHERS = ("env", "env_vars", "headers", "http_headers", "env_http_headers", "oauth", "scopes")
KEYS = (*_SAME, *_RENAMED, *_SECONDS, *_OTHERS, "bearer_token_env_var", "startup_timeout_ms")


def server_entry(given: Json) -> Json:
    entry = {key: given[key] for key in _SAME if key in given}
    entry |= {ours: given[theirs] for theirs, ours in _RENAMED.items() if theirs in given}
    times = {ours: given.get(theirs) for theirs, ours in _SECONDS.items()}
    if isinstance(milliseconds := given.get("startup_timeout_ms"), int):
        times["startupTimeout"] = milliseconds / 1000
    for key, seconds in times.items():  # an entry takes a number under 1,000 as seconds
        if isinstance(seconds, int | float):
            entry[key] = seconds * 1000 if seconds >= 1 else seconds
    passed = (as_object(name).get("name", name) for name in as_list(given.get("env_vars")))
    env = {str(name): f"${{{name}:-}}" for name in passed} | as_object(given.get("env"))
    headers = as_object(given.get("headers")) | as_object(given.get("http_headers"))
    headers |= {k: f"${{{name}:-}}" for k, name in as_object(given.get("env_http_headers")).items()}
    if token := given.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    client = as_object(given.get("oauth"))
    oauth = {
        "clientId": client.get("client_id"),
        "callbackPort": client.get("callback_port"),
        "scopes": given.get("scopes"),
    }
    oauth = {key: value for key, value in oauth.items() if value}
    return entry | {k: v for k, v in (("env", env), ("headers", headers), ("oauth", oauth)) if v}
