"""Reads Claude Code's settings files, and the MCP servers in its `.claude.json`."""

import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.approval import Rule, Verdict
from dsh_plugins.bridges.claude_code import plugins
from dsh_plugins.bridges.claude_code.rules import Unmatchable, translate_all
from dsh_plugins.bridges.documents import as_list, as_object, as_text
from dsh_plugins.bridges.setups import locations
from dsh_plugins.bridges.setups.survey import Offer, Survey, key_name

PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")
_KNOWN = {"permissions", "env", "hooks", "disableAllHooks", "enabledPlugins", "pluginConfigs"}
_KNOWN |= {"sandbox", "disabledMcpjsonServers"}
_DISABLING_KEYS = ("disabledMcpServers", "disabledMcpjsonServers")
_VERDICTS: tuple[Verdict, ...] = ("deny", "ask", "allow")
_ITS_OWN_VARIABLES = ("ANTHROPIC_", "CLAUDE_", "DISABLE_", "OTEL_", "BASH_", "MAX_", "MCP_")


class _File(NamedTuple):
    path: str
    base: str
    """Where a rule's path with one leading slash starts."""
    project: str = ""
    managed: bool = False


def read(survey: Survey) -> None:
    layers = []
    for file in _files(survey):
        if not (settings := survey.restrictions(file.path)):
            continue
        _read_rules(survey, file, settings.get("permissions"))
        _read_sandbox(survey, file, as_object(settings.get("sandbox")))
        _read_variables(survey, file, as_object(settings.get("env")))
        _deny_servers(survey, file.path, settings.get("disabledMcpjsonServers"))
        unread = {"hooks"} if file.managed or file.project not in ("", survey.folder) else set()
        survey.unused_keys(file.path, settings, _KNOWN - unread)
        if not file.project:
            layers.append(settings)
        elif "enabledPlugins" in settings:  # it could switch the user's guards off
            layers.append(survey.trusted(file.project, os.path.relpath(file.path, file.project)))
            if not layers[-1]:
                survey.unused(file.path, "enabledPlugins", f"Run: dsh trust {file.project}")
    plugins.read_enabled(survey, layers)
    _read_servers(survey)


def _files(survey: Survey) -> Iterator[_File]:
    """List the settings files, with the one that wins last."""
    home, managed = locations.claude_home(survey.launch), locations.MANAGED_CLAUDE
    yield _File(f"{home}/settings.json", home)
    for folder in survey.folders:
        base = "." if folder == survey.folder else folder
        yield from (_File(f"{folder}/{name}", base, folder) for name in PROJECT_FILES)
    parts = sorted(glob.glob(f"{glob.escape(managed)}/managed-settings.d/*.json"))
    for path in (f"{managed}/managed-settings.json", *parts):
        yield _File(path, ".", managed=True)


def _read_rules(survey: Survey, file: _File, permissions: object) -> None:
    if not isinstance(permissions, dict):
        if permissions is not None:
            shape = 'it must look like {"deny": ["Bash(git push *)"]}.'
            survey.unused(file.path, "permissions", shape, warn=True)
        return
    known = [key for key in permissions if key.lower() in _VERDICTS]
    survey.unused_keys(file.path, permissions, known, "permissions.")
    for verdict in _VERDICTS:
        texts = [t for key in known if key.lower() == verdict for t in as_list(permissions[key])]
        for text, rules in translate_all(verdict, texts, file.path, file.base):
            item = f"{verdict} rule {text}"
            if isinstance(rules, Unmatchable):
                survey.unused(file.path, item, str(rules), warn=verdict != "allow")
            elif verdict != "allow":
                survey.rules += rules
                if file.project not in ("", survey.folder):
                    survey.rules += _from_folder(rules, file.project)
                survey.used(file.path, item)
            elif rules:
                saved = [{"rule": rule.text, "globs": [*rule.globs]} for rule in rules]
                folder = file.project and survey.folder
                survey.offer(Offer("allow rule", text, saved, file.path, folder))


def _from_folder(rules: list[Rule], folder: str) -> list[Rule]:
    """Repeat relative rules from their project's folder, for a start in one of its subfolders."""

    def moved(text: str) -> str:
        return re.sub(r"^(!?)\./", lambda match: f"{match[1]}{glob.escape(folder)}/", text)

    copies = (rule._replace(globs=tuple(map(moved, rule.globs))) for rule in rules)
    return [rule for rule in copies if rule not in rules]


def _read_sandbox(survey: Survey, file: _File, sandbox: Json) -> None:
    """Close the paths that the settings close to commands. Here one leading slash is the root."""
    paths = as_object(sandbox.get("filesystem"))
    survey.unused_keys(file.path, sandbox, ("enabled", "filesystem"), "sandbox.")
    survey.unused_keys(file.path, paths, ("denyRead", "denyWrite"), "sandbox.filesystem.")
    for key, closed in (("denyRead", survey.secrets), ("denyWrite", survey.protected)):
        for text in as_list(paths.get(key)):
            path, item = as_text(text).removesuffix("/**"), f"sandbox {key} {text}"
            if not path or "*" in path or "\0" in path:
                survey.unused(file.path, item, "name one file or folder, without *.", warn=True)
                continue
            path = survey.home + path[1:] if path.startswith("~") else path
            path = os.path.normpath(os.path.join(file.project or os.path.dirname(file.path), path))
            if f"{survey.folder}/".startswith(f"/{path.strip('/')}/") or path == "/":
                survey.unused(file.path, item, "it would close the workspace itself.")
                continue
            closed.append(f"/{path.lstrip('/')}")
            survey.protected.append(file.path)
            survey.used(file.path, item)


def _read_variables(survey: Survey, file: _File, env: Json) -> None:
    # A project must not choose where the user's key and code are sent.
    taken = set() if file.project else _read_provider(survey, file.path, env)
    own = {name for name in env if name.startswith(_ITS_OWN_VARIABLES)}
    if left := sorted(own - taken):
        survey.unused(file.path, f"variables: {', '.join(left)}", "they configure Claude Code.")
    others = {name: value for name, value in env.items() if name not in own}
    survey.offer_variables(others, file.path, file.project and survey.folder)


def _read_provider(survey: Survey, origin: str, env: Json) -> set[str]:
    """Offer the endpoint and the key that the variables name, and return those variables."""
    keys = [key for key in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY") if as_text(env.get(key))]
    url, name = as_text(env.get("ANTHROPIC_BASE_URL")), "ANTHROPIC_API_KEY"
    if keys and not url:
        url = survey.launch.env.get("ANTHROPIC_BASE_URL", "")
    if not url:  # a bearer token is for a gateway, whose address is set somewhere else
        keys = [key for key in keys if key == name]
    taken = {*keys[:1]}
    if url:
        # A gateway's key gets a name of its own, so that it is never sent to Anthropic.
        name = key_name("CLAUDE", url)
        given = {n for n in env if n.startswith("ANTHROPIC_") and n.endswith("_MODEL")}
        models = dict.fromkeys(filter(None, (as_text(env[n]) for n in sorted(given, key=len))))
        provider: Json = {
            "api": "anthropic-messages",
            "baseURL": url,
            "apiKeyEnv": name,
            "models": [{"id": model} for model in models],
        }
        if keys[:1] == ["ANTHROPIC_AUTH_TOKEN"]:
            provider["compat"] = {"bearerToken": True}
        survey.offer(Offer("provider", "claude-gateway", provider, origin))
        taken |= {"ANTHROPIC_BASE_URL", *given}
    if keys:
        survey.offer(Offer("key", name, env[keys[0]], origin))
    return taken


def _deny_servers(survey: Survey, origin: str, names: object) -> None:
    """Keep a server that the user has turned off from being used after an import or `dsh trust`."""
    for name in filter(None, map(as_text, as_list(names))):
        tools = "mcp__" + re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        survey.rules.append(Rule("deny", tools, origin=origin))
        survey.used(origin, f"deny rule {tools}", "the server is turned off")


def _read_servers(survey: Survey) -> None:
    path = locations.claude_state(survey.launch)
    state = survey.document(path)
    projects = as_object(state.get("projects"))
    project = as_object(projects.get(survey.folder) or projects.get(survey.root))
    for key in _DISABLING_KEYS:
        _deny_servers(survey, path, project.get(key))
    if project.get("allowedTools"):
        survey.unused(path, "allowedTools", "move them to permissions.allow in a settings file.")
    for section, folder in ((state, ""), (project, survey.folder)):
        for name, entry in as_object(section.get("mcpServers")).items():
            if name in as_list(project.get("disabledMcpServers")):
                survey.unused(path, f"MCP server {name}", "it is disabled for this project.")
            else:
                survey.offer_server(name, as_object(entry), path, folder)
