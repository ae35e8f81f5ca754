"""Hashes what a result depends on. A stored result with another hash is not reused."""

import hashlib

from dsh_hookspecs import Json
from dsh_plugins.batch.tasks import Repository, Task
from dsh_plugins.kit import Context, json

_DECISIVE = ("model", "mode", "reasoning_effort", "verify")
_DECISIVE_IF_GIVEN = (
    *("output_schema", "permission", "plan"),
    *("protect", "tests_ref", "setup", "best_of", "escalate"),
)


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def digest_of_run(task: Task, choices: Json, patches: str, default_model: Json | None) -> str:
    """`patches` is the digest of their files."""
    ref = task.source.ref if isinstance(task.source, Repository) else None
    facts = [task.text, ref, patches, *map(choices.get, _DECISIVE)]
    further = {key: choices.get(key) for key in _DECISIVE_IF_GIVEN}
    further |= {"place": task.place, "default": None if choices.get("model") else default_model}
    facts += [[key, value] for key, value in further.items() if value]
    return digest(json.dumps(facts))


def default_model(ctx: Context) -> Json | None:
    """What the user's settings say of it, if anything."""
    rows = ctx.loader.composition.rows
    return next((row.config for row in rows if row.id == "agent-default-model"), None)
