"""The `working_directory` tool. It sets where relative paths start, and not what is allowed."""

from dsh_hookspecs import events
from dsh_plugins.kit import Agent, Context, ToolCall, ToolError, tool

inject = ("tools", "fs", "sandbox_policy")


def apply(ctx: Context) -> None:
    async def is_folder(path: str, agent: Agent) -> bool:
        info = await ctx.fs.stat(path, ctx.sandbox_policy.for_agent(agent))
        return bool(info and info.kind == "folder")

    @tool(read_only=True, on_demand=True)
    async def working_directory(call: ToolCall, cd: str = "") -> str:
        """Show or change the folder where commands and relative paths start."""
        if cd:
            folder = await ctx.fs.resolve(cd, call.agent.cwd)
            if not await is_folder(folder, call.agent):
                raise ToolError(f"{folder} is not a folder.", "FS_NOT_FOUND")
            call.agent.session.log(events.CwdChanged(cwd=folder))
            call.agent.cwd = folder
        return call.agent.cwd

    async def restore(agent: Agent) -> None:
        """Start in the folder that the session, or else the parent agent, last changed to."""
        parent = agent.options.parent
        if moved := agent.session.last(events.CwdChanged):
            try:
                if await is_folder(moved.cwd, agent):
                    agent.cwd = moved.cwd
            except ToolError:
                return
        elif parent and parent.session.last(events.CwdChanged) and not agent.options.cwd:
            agent.session.log(events.CwdChanged(cwd=parent.cwd))
            agent.cwd = parent.cwd

    ctx.tools.register(working_directory)
    ctx.on("agent/session-start", restore)
