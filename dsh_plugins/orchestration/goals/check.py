"""The command that decides whether an objective is met."""

from dsh_hookspecs import Json
from dsh_plugins.kit import Agent, ToolError
from dsh_plugins.orchestration.inner_calls import dispatch

_TIMEOUT_MS = 600_000
_MAX_CHARACTERS = 4000


async def check_failure(agent: Agent, parent_id: str, command: str) -> str | None:
    """Run the check, and return why it fails, or None. Raises ToolError if it cannot be run.

    It is a call of `bash`, so that a model gets no command past a rule or a hook this way.
    """
    arguments: Json = {"command": command}
    bash = agent.ctx.tools.available(agent).get("bash")
    if bash and "timeout_ms" in bash.parameters["properties"]:
        arguments["timeout_ms"] = _TIMEOUT_MS
    result = await dispatch(agent, parent_id, "bash", arguments)
    if result.error:
        cause = result.text.removeprefix("Error: ")
        raise ToolError(f"the check could not run: {cause}", "CHECK_FAILED")
    meta = result.meta or {}
    if meta.get("exitCode") == 0 and not meta.get("timedOut"):
        return None
    return f"The check `{command}` fails:\n{result.text[-_MAX_CHARACTERS:]}"
