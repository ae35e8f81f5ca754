"""Lists what becomes of each item of a set-up, for `dsh import` and `dsh doctor`."""

import contextlib
from collections.abc import Iterator, Sequence

from dsh_core.files import replace_file
from dsh_core.secrets import masked_text, names_a_secret
from dsh_hookspecs.models import Credentials, Llm
from dsh_hookspecs.setups import Finding
from dsh_hookspecs.trust import Trust
from dsh_plugins.bridges.documents import as_list, as_object, as_text, host_and_port, read_document
from dsh_plugins.bridges.hooks.inspection import trust_command
from dsh_plugins.bridges.hooks.sources import Source, sources_in
from dsh_plugins.bridges.masking import masked_argv, masked_line
from dsh_plugins.bridges.mcp import PROJECT_FILE, USER_FILE
from dsh_plugins.bridges.mcp import config as mcp_config
from dsh_plugins.bridges.setups.inspection import faults_in, inspect_plugin
from dsh_plugins.bridges.setups.left_out import left_out
from dsh_plugins.bridges.setups.locations import IMPORTED, KINDS, OFFERED
from dsh_plugins.bridges.setups.survey import Offer, Survey
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.markdown_files import entries_in

_HEADINGS = {
    "used": "Used already, from where it is:",
    "unused": "Not used:",
    "importable": "Used once you agree. Hooks and MCP servers run outside the sandbox:",
}


def findings_of(survey: Survey) -> list[Finding]:
    found = [*_files(survey), *_hooks(survey), *_project_servers(survey)]
    found = [*survey.findings, *found, *left_out(survey)]  # reading the hooks may add a finding
    for plugin in survey.plugins.values():
        about = inspect_plugin(plugin, "")
        found.append(Finding("used", plugin.id, "plugin", about.contents))
        found += [Finding("unused", plugin.id, "a part", text) for text in about.problems]
    for offer in survey.offers:
        item = f"{offer.kind} {offer.name}"
        item = "its servers and programs" if offer.kind == "plugin" else item
        if survey.is_accepted(offer) and _was_removed(survey, offer):
            advice = f"To be offered it again, delete the line with {offer.slot[:8]} in {IMPORTED}."
            found.append(Finding("unused", offer.origin, item, f"you have removed it. {advice}"))
        elif survey.is_accepted(offer):
            found.append(Finding("used", offer.origin, item, "imported"))
        elif fault := _fault(offer):
            found.append(Finding("unused", offer.origin, item, fault))
        else:
            found.append(Finding("importable", offer.origin, item, _detail(survey, offer)))
    # A rule that was saved by "always allow" holds the whole command, with any token in it.
    return [each._replace(item=_masked_item(each.item)) for each in dict.fromkeys(found)]


def _masked_item(item: str) -> str:
    return masked_text(item.removesuffix(")")) + ")" * item.endswith(")")


def lines_of(findings: Sequence[Finding]) -> Iterator[str]:
    if not findings:
        yield "Nothing of Claude Code or Codex was found, in your home or in this project."
    for fate, heading in _HEADINGS.items():
        by_origin: dict[str, list[str]] = {}
        for finding in (finding for finding in findings if finding.fate == fate):
            text = ": ".join(filter(None, [finding.item, finding.note]))
            by_origin.setdefault(finding.origin, []).append(text.replace("\n", "\n      "))
        if by_origin:
            yield heading
            for origin, texts in by_origin.items():
                yield from (f"  {origin}", *(f"    {text}" for text in texts))
            yield ""


def open_offers(survey: Survey) -> list[Offer]:
    """Return the offers that await a decision, each once."""
    offers = {offer.digest: offer for offer in survey.offers}.values()
    return [offer for offer in offers if not (survey.is_accepted(offer) or _fault(offer))]


def own_offers(survey: Survey) -> list[Offer]:
    """Return those of the `open_offers` that are not from a project's files."""
    return [offer for offer in open_offers(survey) if not survey.is_from_project(offer)]


def untrusted_hooks(survey: Survey) -> list[Source]:
    """Return the user's own hook files, and those of their plugins, that await a decision."""
    own = (source for source in _hook_sources(survey) if source.layer in ("user", "plugin"))
    return [source for source in own if source.state == "untrusted" and source.hooks]


def invitation(survey: Survey) -> str:
    if not (count := len(own_offers(survey)) + len(untrusted_hooks(survey))):
        return ""
    with contextlib.suppress(ConfigError):
        replace_file(survey.launch.home / OFFERED, b"")
    return (
        f"Your set-up of Claude Code or Codex has items that dsh uses only if you agree ({count})."
        " Run `dsh import` to see them and bring them over."
    )


def _files(survey: Survey) -> Iterator[Finding]:
    for file in survey.instructions:
        yield Finding("used", file.path, "instructions", "for some paths" if file.globs else "")
    for kind in KINDS:
        for place in (place for place in getattr(survey, kind) if not place.plugin):
            if names := [entry.name_in(None) for entry in entries_in([place], kind)]:
                yield Finding("used", place.path, kind, ", ".join(names))
            yield from (Finding("unused", place.path, kind, t) for t in faults_in([place], kind))


def _project_servers(survey: Survey) -> Iterator[Finding]:
    origin = f"{survey.folder}/{PROJECT_FILE}"
    with contextlib.suppress(ConfigError):  # a session reports a file that cannot be read
        for file in trust.files(survey.folder) if (trust := survey.ctx.get(Trust)) else ():
            if file.name == PROJECT_FILE and file.state == "trusted":
                yield Finding("used", origin, "MCP servers")
            elif file.name == PROJECT_FILE:
                yield Finding("unused", origin, "MCP servers", "Look at it, then run: dsh trust")


def _hook_sources(survey: Survey) -> list[Source]:
    try:
        return sources_in(survey.ctx, survey.folder, [], trusting=False)
    except ConfigError as error:
        survey.unused(survey.folder, "hooks", str(error))
        return []


def _hooks(survey: Survey) -> Iterator[Finding]:
    for source in _hook_sources(survey):
        origin = str(source.origin.path)
        if source.layer in ("own", "installed"):
            continue
        yield from (Finding("unused", origin, "a hook", text) for text in source.problems)
        for hook in source.hooks:
            item = f"{hook.event} hook"
            if not hook.can_run:
                yield Finding("unused", origin, item, f"dsh does not run it ({hook.type}).")
            elif source.state == "trusted":
                yield Finding("used", origin, item, hook.shown)
            elif source.state != "untrusted":
                yield Finding("unused", origin, item, f"it is {source.state}.")
            elif source.layer in ("user", "plugin"):
                # A plugin is a stranger's: it has no secret of the user, and may hide nothing.
                label = hook.label if source.layer == "plugin" else hook.shown
                yield Finding("importable", origin, item, label)
            else:
                advice = f"Look at it, then run: {trust_command(source)}"
                yield Finding("unused", origin, item, advice)


def _was_removed(survey: Survey, offer: Offer) -> bool:
    """Say whether the copy that an import made is gone. No later import brings it back unasked."""
    projects = as_object(survey.imported.get("projects"))
    section = as_object(projects.get(offer.folder)) if offer.folder else survey.imported
    match offer.kind:
        case "variable":
            return offer.name not in as_object(section.get("variables"))
        case "allow rule":
            return not any(rule in as_list(section.get("allow")) for rule in offer.value)
        case "MCP server" if not offer.folder:
            with contextlib.suppress(ConfigError):
                own = survey.launch.home / USER_FILE
                return offer.name not in mcp_config.entries(read_document(own), str(own))
        case "key" if keys := survey.ctx.get(Credentials):
            with contextlib.suppress(ConfigError):
                return offer.name not in keys.stored()
        case "provider" if llm := survey.ctx.get(Llm):
            return not llm.providers().keys() & {offer.name, f"{offer.name}-imported"}
    return False


def _fault(offer: Offer) -> str:
    if offer.kind == "MCP server":
        try:
            mcp_config.check(offer.value)
        except ConfigError as error:
            return str(error)
    return ""


def _detail(survey: Survey, offer: Offer) -> str:
    """Say what the user would agree to. No key is shown."""
    value, scope = offer.value, " (for this project)" if offer.folder else ""
    scope = " (from this project's files)" if survey.is_from_project(offer) else scope
    match offer.kind:
        case "MCP server" if value.get("command"):
            return masked_argv([value["command"], *as_list(value.get("args"))]) + scope
        case "MCP server":
            return (host_and_port(value["url"]) or value["url"]) + scope
        case "provider":
            return host_and_port(value["baseURL"]) or as_text(value["baseURL"])
        case "key":
            return "stored with dsh's keys"
        case "variable":
            masked = masked_text if survey.is_from_project(offer) else masked_line
            return ("a secret" if names_a_secret(offer.name) else masked(value)) + scope
        case "plugin":
            plugin = next(each for each in survey.plugins.values() if each.id == offer.name)
            return "; ".join(inspect_plugin(plugin._replace(hooks=()), "").runs)
    return scope.strip()
