"""Reads Codex's `config.toml` and its files of rules."""

import re
from pathlib import Path

from dsh_core.files import read_bytes
from dsh_hookspecs import Json
from dsh_plugins.bridges.codex import plugins, servers
from dsh_plugins.bridges.documents import as_object, as_text
from dsh_plugins.bridges.setups import locations
from dsh_plugins.bridges.setups.survey import Offer, Survey, key_name
from dsh_plugins.kit import ConfigError

PROJECT_FILE = ".codex/config.toml"
_KNOWN = ("mcp_servers", "plugins", "hooks", "shell_environment_policy", "projects", "notice")
_USER_ONLY = ("model_providers", "model_provider", "marketplaces")
_APIS = {"responses": "openai-responses", "chat": "openai-completions"}


def read(survey: Survey) -> None:
    home = locations.codex_home(survey.launch)
    layers = [settings := survey.document(path := f"{home}/config.toml")]
    survey.unused_keys(path, settings, (*_KNOWN, *_USER_ONLY))
    _read_variables(survey, path, settings, "")
    _read_providers(survey, path, settings)
    for name, entry in _servers(survey, path, settings).items():
        survey.offer_server(name, entry, path)
    for folder in (locations.MANAGED_CODEX, home):
        _read_rules(survey, folder, "")
    required = f"{locations.MANAGED_CODEX}/requirements.toml"
    survey.unused_keys(required, survey.document(required), ())
    for folder in survey.folders:
        _read_rules(survey, f"{folder}/.codex", survey.folder)
        settings = survey.document(path := f"{folder}/{PROJECT_FILE}")
        unread = set() if folder == survey.folder else {"hooks"}
        survey.unused_keys(path, settings, {*_KNOWN} - unread)
        _read_variables(survey, path, settings, survey.folder)
        if settings.keys() & {"mcp_servers", "plugins"}:
            layers.append(trusted := survey.trusted(folder, PROJECT_FILE))
            if not trusted:
                survey.unused(path, "MCP servers and plugins", f"Run: dsh trust {folder}")
            for name, entry in _servers(survey, path, trusted).items():
                survey.mcp_servers[name] = path, entry
                survey.used(path, f"MCP server {name}")
    plugins.read_enabled(survey, layers)


def _servers(survey: Survey, origin: str, settings: Json) -> dict[str, Json]:
    found = {}
    for name, entry in as_object(settings.get("mcp_servers")).items():
        survey.unused_keys(origin, as_object(entry), servers.KEYS, f"mcp_servers.{name}.")
        found[name] = servers.server_entry(as_object(entry))
    return found


def _read_variables(survey: Survey, origin: str, settings: Json, folder: str) -> None:
    policy = as_object(settings.get("shell_environment_policy"))
    survey.unused_keys(origin, policy, ["set"], "shell_environment_policy.")
    survey.offer_variables(as_object(policy.get("set")), origin, folder)


def _read_providers(survey: Survey, origin: str, settings: Json) -> None:
    for name, value in as_object(settings.get("model_providers")).items():
        given, id = as_object(value), re.sub(r"[^a-z0-9]+", "-", name.lower())
        api = _APIS.get(as_text(given.get("wire_api")).lower() or "responses")
        if not (api and as_text(given.get("base_url"))):
            survey.unused(origin, f"provider {name}", "it needs a base_url and a known wire_api.")
            continue
        provider: Json = {"api": api, "baseURL": given["base_url"]}
        if token := as_text(given.get("experimental_bearer_token")):
            provider["apiKeyEnv"] = key_name(f"CODEX_{id}", given["base_url"])
            survey.offer(Offer("key", provider["apiKeyEnv"], token, origin))
        elif as_text(given.get("env_key")):
            provider["apiKeyEnv"] = given["env_key"]
        if as_object(given.get("http_headers")):
            provider["headers"] = given["http_headers"]
        if settings.get("model_provider") == name and as_text(settings.get("model")):
            provider["models"] = [{"id": settings["model"]}]
        known = ("name", "base_url", "wire_api", "env_key", "http_headers")
        at = f"model_providers.{name}."
        survey.unused_keys(origin, given, (*known, "experimental_bearer_token"), at)
        survey.offer(Offer("provider", id, provider, origin))


def _read_rules(survey: Survey, folder: str, project: str) -> None:
    for path in map(str, sorted(Path(folder, "rules").glob("*.rules"))):
        from dsh_plugins.bridges.codex.rules import translate

        try:
            found = list(translate(read_bytes(Path(path)).decode("utf-8-sig", "replace"), path))
        except (ConfigError, ValueError) as error:
            survey.damaged(path, str(error), b"forbidden|prompt")
            continue
        for rule in found:
            if isinstance(rule, str):
                survey.unused(path, "a rule", rule, warn=True)
            elif rule.verdict == "allow":
                survey.offer(Offer("allow rule", rule.text, [{"rule": rule.text}], path, project))
            else:
                survey.rules.append(rule)
                survey.used(path, f"{rule.verdict} rule {rule.text}")
