"""Brings over what the user has agreed to. The other products' files are never changed."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from dsh_core import Loader
from dsh_core.files import parse_yaml, read_bytes, replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.mcp import Mcp
from dsh_hookspecs.models import Credentials, Llm
from dsh_plugins.bridges.documents import (
    as_list,
    as_object,
    changing_document,
    read_document,
    texts,
)
from dsh_plugins.bridges.hooks.consent import Consent
from dsh_plugins.bridges.hooks.sources import Source
from dsh_plugins.bridges.masking import prepare_for, secrets_of
from dsh_plugins.bridges.mcp import USER_FILE
from dsh_plugins.bridges.mcp.config import entries
from dsh_plugins.bridges.setups.locations import IMPORTED
from dsh_plugins.bridges.setups.survey import Offer
from dsh_plugins.kit import ConfigError, Context

_PATCH, _PROVIDERS_ROW = "cordis.patch.yml", "llm-pi-ai"
_Say = Callable[[str], object]


async def bring_over(
    ctx: Context, offers: Sequence[Offer], hooks: Sequence[Source], say: _Say, complain: _Say
) -> bool:
    """Trust the hooks and import each offer, and say whether all worked. A failure stops none."""
    if hooks:
        Consent(ctx.launch.home).record({source.origin.path: source.digest for source in hooks})
    accepted = []
    with changing_document(ctx.launch.home / IMPORTED) as imported:
        variables = {offer.name: offer.value for offer in offers if offer.kind == "variable"}
        prepare_for({"env": variables}, ctx.launch.home / IMPORTED, ctx.notice)
        for offer in offers:
            try:
                await _import(ctx, offer, imported, say)
                accepted.append(offer)
            except DshError as error:
                complain(f"the {offer.kind} {offer.name} was not imported: {error}")
        slots = tuple(offer.slot for offer in accepted)
        kept = [text for text in texts(imported.get("accepted")) if not text.startswith(slots)]
        imported["accepted"] = [*kept, *(offer.digest for offer in accepted)]
    say(f"Imported {len(accepted) + len(hooks)} of {len(offers) + len(hooks)}.")
    return len(accepted) == len(offers)


async def _import(ctx: Context, offer: Offer, imported: Json, say: _Say) -> None:
    match offer.kind:
        case "MCP server" if not offer.folder:
            own = ctx.launch.home / USER_FILE
            known = entries(read_document(own), str(own)).get(offer.name)
            if _essence(known) != _essence(offer.value):
                await ctx.require(Mcp).add(offer.name, offer.value)
        case "allow rule":
            section = _section(imported, offer.folder)
            section["allow"] = [*as_list(section.get("allow")), *offer.value]
        case "variable":
            _inner(_section(imported, offer.folder), "variables")[offer.name] = offer.value
        case "key":
            keys = ctx.require(Credentials)
            if offer.name not in keys.stored():
                keys.store(offer.name, offer.value)
            elif keys.resolve(offer.name) != offer.value:
                advice = f"To replace it, first run: dsh key remove {offer.name}"
                raise ConfigError(f"dsh has another key of that name. {advice}")
        case "provider":
            id = await _add_provider(ctx, offer.name, offer.value)
            say(f"Added the provider {id}. Use it with --model {id}/MODEL.")


def _essence(server: object) -> Json:
    """Leave out the defaults, which Claude Code writes and Codex does not."""
    defaults: Json = {"type": ("stdio", "http"), "args": ([],), "env": ({},), "headers": ({},)}
    return {k: v for k, v in as_object(server).items() if v not in defaults.get(k, ())}


def _section(imported: Json, folder: str) -> Json:
    return _inner(_inner(imported, "projects"), folder) if folder else imported


def _inner(parent: Json, key: str) -> Any:
    parent[key] = as_object(parent.get(key))
    return parent[key]


def _with_entry(patch: bytes, entry: Json, path: str) -> bytes:
    """Append an entry to a YAML list as a line of text, so that the user's comments stay."""
    if not parse_yaml(patch, path).value:
        patch = re.sub(rb"(?m)^[ \t]*\[\s*\][ \t]*", b"", patch)
    first = re.search(rb"(?m)^(?:\xef\xbb\xbf)?( *)-\s", patch)
    text = json.dumps(entry, default=str, ensure_ascii=False)  # YAML reads no surrogate pairs
    line = f"- {text}  # added by dsh import\n".encode()
    patch += b"\n" if patch and not patch.endswith(b"\n") else b""
    patch += (first[1] if first else b"") + line
    try:
        parse_yaml(patch, path)
    except ConfigError:
        advice = "Write it as a list with `- ` before each entry, and import again."
        raise ConfigError(f"no line can be added to {path}. {advice}") from None
    return patch


def _entry(id: str, provider: Json) -> Json:
    return {"id": _PROVIDERS_ROW, "merge": {"providers": {id: provider}}}


async def _add_provider(ctx: Context, id: str, provider: Json) -> str:
    """Add a line to the user's patch and return the provider's id. Undo it if it does not load."""
    path, loader = ctx.launch.home / _PATCH, ctx.require(Loader)
    before = read_bytes(path) if os.path.exists(path) else b""
    for name in (id, f"{id}-imported"):  # an import that was interrupted may have added it
        if _entry(name, provider) in as_list(parse_yaml(before, str(path)).value):
            return name
    known = ctx.require(Llm).providers()
    id = f"{id}-imported" if id in known else id  # its key must not go to another address
    if id in known:
        raise ConfigError(f"dsh has a provider {id} already. Remove it from your settings first.")
    text = _with_entry(before, _entry(id, provider), str(path))
    if provider.get("headers") or secrets_of(provider):
        prepare_for(provider, path, ctx.notice)
    replace_file(path, text)
    try:
        await loader.reload()
        if id not in ctx.require(Llm).providers():
            problems = (row.problem for row in loader.inventory() if row.id == _PROVIDERS_ROW)
            raise ConfigError(next(problems, "") or "your settings override the providers.")
    except DshError:
        replace_file(path, before)
        await loader.reload()
        raise
    return id
