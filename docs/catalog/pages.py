"""The catalogs, each a function from the facts to its paragraphs."""

import argparse
import json
from collections import defaultdict

import api
from markup import Page, codes, table
from sources import modules as all_modules
from survey import Facts

from dsh_core.inventory import fields_of
from dsh_core.profiles import HARNESS


def tools(facts: Facts) -> Page:
    yield "# Tools"
    yield "What the model is told in `dsh headless` with no configuration. Other rows add more."
    for _, (tool, modes) in sorted(facts.tools.items()):
        yield f"## `{tool.name}`"
        yield f"Row `{tool.source}`. Modes: {', '.join(modes)}."
        yield "\n".join(f"> {line}".rstrip() for line in tool.description.splitlines())
        schema = json.loads(tool.parameters)
        lines = [
            (
                f"`{name}`",
                " or ".join(map(str, inner.get("enum", ()))) or str(inner.get("type", "any")),
                "yes" if name in schema.get("required", ()) else "",
                inner.get("description", ""),
            )
            for name, inner in schema.get("properties", {}).items()
        ]
        if lines:
            yield table(("Parameter", "Type", "Required", "Meaning"), lines)


def rows(facts: Facts) -> Page:
    yield "# Rows"
    yield "Set a row's config in `settings.yaml` under its id, in camelCase or snake_case."
    bundles = defaultdict(list)
    for row, definition in facts.rows.values():
        bundles[row.layers[0]].append((row, definition))
    for bundle in sorted(bundles, key=lambda name: (name != "base", name)):
        yield f"## The bundle `{bundle}`"
        for row, definition in bundles[bundle]:
            module = all_modules()[facts.module_of(row.id)]
            marks = [word for word in ("required", "disabled") if getattr(row, word)]
            yield f"### `{row.id}`" + (f" ({', '.join(marks)})" if marks else "")
            yield f"{module.summary} [Source]({module.link})."
            lines = [
                (
                    f"`{f.name}`",
                    f"`{f.type}`" + (f", {f.expected}" if f.expected else ""),
                    "required" if f.required else _short(f.default),
                    f.doc,
                )
                for f in fields_of(definition.config_class)
            ]
            if lines:
                yield table(("Key", "Type", "Default", "Meaning"), lines)


def command_line(facts: Facts) -> Page:
    yield "# The command line"
    yield "Every command also takes `--patch FILE`, `--dump-config` and `--help`."
    shared = {*_flags(facts.commands["demo"][1])} & {*_flags(facts.commands["headless"][1])}
    yield "## Where an agent runs"
    yield table(("Flag", "Meaning"), sorted(shared))
    for name, (profile, parser) in facts.commands.items():
        left_out = shared if "base" in profile.bundles else set()
        yield from _command(f"dsh {name}", profile.summary, parser, left_out)


def _command(line: str, summary: str, parser: argparse.ArgumentParser, left_out: set) -> Page:
    """From the parser's parts, since its own help differs between versions of Python."""
    yield f"{'#' * min(len(line.split()), 3)} `{line}`"
    flags = _flags(parser)
    also = " It takes the flags of an agent, above." if left_out & {*flags} else ""
    if summary:
        yield f"{summary[0].upper()}{summary[1:].rstrip('.')}.{also}"
    if own := [flag for flag in flags if flag not in left_out]:
        yield table(("Argument", "Meaning"), own)
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            helps = {choice.dest: choice.help for choice in action._choices_actions}
            for name, inner in action.choices.items():
                yield from _command(f"{line} {name}", helps.get(name) or "", inner, left_out)


def _flags(parser: argparse.ArgumentParser) -> list[tuple[str, str]]:
    flags = []
    for action in parser._actions:
        hidden = action.dest == "help" or action.help == argparse.SUPPRESS
        if not (hidden or isinstance(action, argparse._SubParsersAction)):
            value = (
                action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
            )
            words = [", ".join(action.option_strings), "" if action.nargs == 0 else str(value)]
            flags.append((f"`{' '.join(words).strip()}`", (action.help or "") % vars(action)))
    return flags


def modules(facts: Facts) -> Page:
    yield "# Modules"
    yield "Each layer imports only `kit`, the kernel and the contracts. They meet through services:"
    edges = defaultdict(set)
    layer = {id: facts.module_of(id).split(".")[1] for id in facts.rows}
    for service, consumers in facts.consumers.items():
        for user in consumers & layer.keys():
            for provider in facts.providers[service] & layer.keys():
                if layer[user] != layer[provider]:
                    edges[layer[user], layer[provider]].add(service)
    arrows = [f'  {a} -->|"{", ".join(sorted(edges[a, b]))}"| {b}' for a, b in sorted(edges)]
    yield "\n".join(["```mermaid", "flowchart TD", *arrows, "```"])
    folders = defaultdict(dict)
    for name, module in all_modules().items():
        folders[_folder(name)][name] = module
    for folder, members in folders.items():
        yield f"## `{folder}`"
        imported = {name for module in members.values() for name, _ in module.imports.values()}
        used = {_folder(name) for name in imported if name.startswith(HARNESS)} - {folder}
        yield f"Imports: {codes(used) or 'none of the others'}."
        lines = [
            (f"[{name.removeprefix(folder + '.')}]({module.link})", module.summary)
            for name, module in members.items()
        ]
        yield table(("Module", "Job"), lines)


def _folder(module: str) -> str:
    return ".".join(module.split(".")[: 2 if module.startswith("dsh_plugins") else 1])


def _short(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return f"`{text}`" if len(text) <= 60 and "`" not in text else "see the source"


def index(facts: Facts) -> Page:
    yield "# Catalogs"
    titles = {name: next(page(facts))[2:] for name, page in PAGES.items() if page is not index}
    yield "\n".join(f"- [{title}]({name})" for name, title in titles.items())


PAGES = {
    "README.md": index,
    "hooks.md": api.hooks,
    "services.md": api.services,
    "tools.md": tools,
    "rows.md": rows,
    "events.md": api.events,
    "contracts.md": api.contracts,
    "kernel.md": api.kernel,
    "kit.md": api.kit,
    "test-kit.md": api.test_kit,
    "command-line.md": command_line,
    "modules.md": modules,
}
