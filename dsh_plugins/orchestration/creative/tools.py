"""The `cordis_*` tools: write a plugin, mount it, take it away again, or save it."""

import re
from importlib.resources import files
from typing import Annotated

from dsh_core.wording import printable
from dsh_hookspecs.approval import Approval
from dsh_hookspecs.checks import PositiveNumber
from dsh_hookspecs.commands import Commands, Skills
from dsh_hookspecs.execution import SandboxPolicy
from dsh_plugins.kit import Agent, Context, ToolCall, ToolError, inject, plugin, tool
from dsh_plugins.kit.calls import with_code
from dsh_plugins.kit.per_agent import PerAgent
from dsh_plugins.orchestration.creative import inspection, packaging
from dsh_plugins.orchestration.creative.agent_plugins import AgentPlugins
from dsh_plugins.orchestration.inner_calls import dispatch

Version = Annotated[int, "Default: the latest"]


@plugin
class SelfModification:
    ctx: Context = inject()
    skills: Skills = inject()
    commands: Commands = inject()
    sandbox_policy: SandboxPolicy = inject()
    load_seconds: PositiveNumber = 30

    def apply(self, ctx: Context) -> None:
        self._plugins = PerAgent(ctx, lambda scope, agent: AgentPlugins(scope, agent.session))
        guide = files(__package__) / "guide.md"
        about = "How to write a plugin for cordis_define: tools, hooks, services, web pages."
        self.skills.register("cordis-plugins", about, lambda: guide.read_text(encoding="utf-8"))
        self.commands.register(
            "unmount", self._unmount, "List or stop the agent's plugins", "[NAME]"
        )

    @tool(read_only=True, replayable=False)
    async def cordis_inspect(self, call: ToolCall, name: str = "") -> str:
        """Look at the harness that you run in. With no name: its services, hooks, tools, rows and
        your plugins. With the name of one, or of a type such as ToolCall: its details."""
        plugins = self._plugins[call.agent]
        if not name:
            return f"{inspection.overview(call.agent)}\n\nYour plugins:\n{plugins.describe()}"
        if name in plugins.versions():
            return plugins.source(name)[1]
        return inspection.details(call.agent, name)

    @tool(describe=with_code("other", "code", "python"), replayable=False)
    async def cordis_define(
        self, call: ToolCall, plugin_id: str, code: str, purpose: str = ""
    ) -> str:
        """Store the Python source of a plugin, or a new version of it. It is compiled, not run.
        Load the skill cordis-plugins first."""
        if not re.fullmatch(r"[a-z](-?[a-z0-9]){0,39}", plugin_id):
            raise ToolError("a plugin_id is a short name such as word-count.", "INVALID_ARGS")
        version = self._plugins[call.agent].define(plugin_id, code, purpose)
        return f"Stored version {version} of {plugin_id}. cordis_run mounts it."

    @tool(replayable=False)
    async def cordis_run(self, call: ToolCall, plugin_id: str, version: Version = 0) -> str:
        """Mount a plugin in this session, in place of any version that runs. Its tools work from
        your next step. It runs outside the sandbox, so the user must approve its source."""
        agent, plugins = call.agent, self._plugins[call.agent]
        version, code = plugins.source(plugin_id, version)
        if self.sandbox_policy.for_agent(agent).mode != "danger-full-access":
            await self._get_consent(call, plugin_id, code)
        before = set(agent.ctx.tools.available(agent))
        await plugins.run(plugin_id, version, self.load_seconds)
        added = ", ".join(sorted(agent.ctx.tools.available(agent).keys() - before))
        return f"Version {version} of {plugin_id} runs. New tools: {added or 'none'}."

    @tool(replayable=False)
    async def cordis_stop(self, call: ToolCall, plugin_id: str) -> str:
        """Unmount a plugin, undoing all that it registered. Its versions stay."""
        await self._plugins[call.agent].stop(plugin_id)
        return f"{plugin_id} is stopped."

    @tool(replayable=False)
    async def cordis_undefine(self, call: ToolCall, plugin_id: str) -> str:
        """Unmount a plugin and drop its versions."""
        await self._plugins[call.agent].undefine(plugin_id)
        return f"{plugin_id} is gone."

    @tool(replayable=False)
    async def cordis_save(self, call: ToolCall, plugin_id: str, version: Version = 0) -> str:
        """Write a plugin into the workspace as a package that the user can install for good."""
        plugins = self._plugins[call.agent]
        code, purpose = plugins.source(plugin_id, version)[1], plugins.purpose(plugin_id)
        for path, content in packaging.package(plugin_id, code, purpose).items():
            arguments = {"file_path": path, "content": content}
            if (result := await dispatch(call.agent, call.id, "write", arguments)).error:
                raise ToolError(result.text.removeprefix("Error: "), result.error)
        return f"Saved. The user installs it with: dsh plugin add ./{packaging.folder(plugin_id)}"

    async def _unmount(self, agent: Agent, name: str) -> str:
        plugins = self._plugins[agent]
        if name:
            await plugins.stop(name)
        return printable(plugins.describe())

    async def _get_consent(self, call: ToolCall, name: str, code: str) -> None:
        if call.agent.options.parent:
            raise ToolError("a subagent cannot leave its parent's sandbox.", "DELEGATED_CALLER")
        approval = self.ctx.get(Approval)
        reason = f"Run the plugin {name} with all your rights, outside the sandbox?"
        answer = await approval.ask(call, reason, code, kind="source") if approval else None
        if answer is None or answer.outcome == "unanswered":
            problem = "its source needs approval, and nobody is there to give it."
            raise ToolError(f"denied: {problem}", "TOOL_DENIED")
        if not answer.allowed:
            raise ToolError(f"denied: the user said no. {answer.feedback}".strip(), "TOOL_DENIED")
