"""The `workflow` tool, and the `code_runtime` service that `run_code` uses too."""

from typing import Annotated, Any

from dsh_hookspecs import Json, events
from dsh_hookspecs.checks import NonNegativeInt, PositiveInt, PositiveNumber
from dsh_hookspecs.execution import Fs, SandboxPolicy, Subprocess
from dsh_plugins.kit import Agent, Service, ToolCall, ToolResult, hookimpl, inject, plugin, tool
from dsh_plugins.kit.calls import with_code


@plugin
class Workflow(Service):
    name = "code_runtime"
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    sandbox_policy: SandboxPolicy = inject()
    max_seconds: PositiveNumber = 600
    """The time in calls of tools does not count."""
    max_cpu_seconds: PositiveInt = 60
    max_memory_mb: PositiveInt = 512
    max_output_bytes: PositiveInt = 40_000
    max_calls: NonNegativeInt = 10_000
    max_agents: NonNegativeInt = 1000
    max_parallel_calls: PositiveInt = 10

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        if (ended := agent.session.last(events.TurnEnded)) and ended.reason.kind == "interrupted":
            from dsh_plugins.orchestration.interrupted_work import tell_after_crash

            tell_after_crash(agent, ["workflow", "run_code"])

    async def run(
        self, call: ToolCall, code: str, args: Any = None, *, may_write: bool = False
    ) -> ToolResult:
        from dsh_plugins.orchestration.scripts.runtime import Script

        return await Script(self, call).run(code, args, may_write=may_write)

    @tool(
        sandboxed=True,
        describe=with_code("execute", "script", "python"),
        on_demand=True,
        replayable=False,
    )
    async def workflow(
        self, call: ToolCall, script: str, meta: Json | None = None, args: Json | None = None
    ) -> Annotated[ToolResult, "str"]:
        """Direct many subagents from the body of an async Python function; you get what it
        prints and returns. It has `args` and, to await: agent(prompt, schema=None, label="") (the
        answer, or None on failure), parallel([calls]), pipeline(items, *stages) (each stage gets
        the last one's result) and tools.NAME(**arguments). Change files only through these."""
        return await self.run(call, script, args)
