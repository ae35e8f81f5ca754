"""The services that dsh declares. Each is named after its Protocol, in snake case."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from builtins import property as service  # so that `ctx.tools` has a type

    from dsh_core import Loader
    from dsh_hookspecs.agents import (
        AgentLoop,
        Agents,
        SystemPrompt,
    )
    from dsh_hookspecs.approval import Approval, Permission
    from dsh_hookspecs.commands import Commands, Skills
    from dsh_hookspecs.conversations import Conversations
    from dsh_hookspecs.execution import Fs, SandboxPolicy, Subprocess
    from dsh_hookspecs.http import Http
    from dsh_hookspecs.jobs import Jobs
    from dsh_hookspecs.launch import App
    from dsh_hookspecs.management import Storage
    from dsh_hookspecs.marketplaces import Marketplaces
    from dsh_hookspecs.mcp import Mcp
    from dsh_hookspecs.metering import Meter
    from dsh_hookspecs.models import (
        Credentials,
        Llm,
        Models,
    )
    from dsh_hookspecs.orchestration import CodeRuntime, Goals, Modes, Plan
    from dsh_hookspecs.sandbox import Sandbox
    from dsh_hookspecs.schedules import Schedules
    from dsh_hookspecs.search import WebSearch
    from dsh_hookspecs.session_query import Checkpoints, SessionQuery
    from dsh_hookspecs.sessions import Sessions
    from dsh_hookspecs.setups import Setups
    from dsh_hookspecs.subagents import Subagents
    from dsh_hookspecs.terminal import Terminal
    from dsh_hookspecs.tools import Tools
    from dsh_hookspecs.trust import Trust
    from dsh_hookspecs.web import Web
    from dsh_hookspecs.worktrees import Worktrees
else:
    from dsh_hookspecs import service


class Services:
    @service
    def app(self) -> App:
        """What the `dsh` command runs."""

    @service
    def loader(self) -> Loader:
        """The profile that runs, its rows and their fibers. The kernel provides it."""

    @service
    def agents(self) -> Agents:
        """Starts agents and knows the live ones."""

    @service
    def conversations(self) -> Conversations:
        """Opens the conversations that users hold in the apps, and queues their messages."""

    @service
    def agent_loop(self) -> AgentLoop:
        """Takes the steps of a turn. It is looked up anew for each turn."""

    @service
    def system_prompt(self) -> SystemPrompt:
        """Prompt sections, their variables, and facts that change."""

    @service
    def tools(self) -> Tools:
        """The tools on offer, and the pipeline that each call goes through."""

    @service
    def sessions(self) -> Sessions:
        """Creates, opens and reads session logs."""

    @service
    def session_query(self) -> SessionQuery:
        """Lists, searches, forks, exports and explains stored sessions."""

    @service
    def checkpoints(self) -> Checkpoints:
        """Knows what a session did to the files of its workspace, and takes that back."""

    @service
    def llm(self) -> Llm:
        """Sends requests to models."""

    @service
    def models(self) -> Models:
        """Lists the models, and switches an agent's."""

    @service
    def meter(self) -> Meter:
        """Counts tokens and money, and holds runs to their limits."""

    @service
    def credentials(self) -> Credentials:
        """Turns the name of a key into its value."""

    @service
    def http(self) -> Http:
        """Gives out httpx clients that use the user's proxies and certificates."""

    @service
    def fs(self) -> Fs:
        """Files, under a policy."""

    @service
    def subprocess(self) -> Subprocess:
        """Processes, under a policy."""

    @service
    def sandbox_policy(self) -> SandboxPolicy:
        """Says which policy holds for an agent or a call."""

    @service
    def sandbox(self) -> Sandbox:
        """Confines the commands of this machine."""

    @service
    def permission(self) -> Permission:
        """An agent's preset, and the rules that allow, question or deny calls."""

    @service
    def approval(self) -> Approval:
        """Asks the user whether a call may go on."""

    @service
    def trust(self) -> Trust:
        """Says which of a project's own files may be used."""

    @service
    def commands(self) -> Commands:
        """Slash commands."""

    @service
    def skills(self) -> Skills:
        """Instructions that the model loads when it needs them."""

    @service
    def jobs(self) -> Jobs:
        """Background work of any kind, with a notice when it ends."""

    @service
    def mcp(self) -> Mcp:
        """The MCP servers that are connected."""

    @service
    def setups(self) -> Setups:
        """What the user has set up for Claude Code and Codex, and plugins in their formats."""

    @service
    def marketplaces(self) -> Marketplaces:
        """Installs plugins from marketplaces. Only `dsh plugin` and `dsh web` have it."""

    @service
    def web_search(self) -> WebSearch:
        """The search engine behind the tool of that name."""

    @service
    def subagents(self) -> Subagents:
        """Starts children, through providers."""

    @service
    def plan(self) -> Plan:
        """Plan mode: nothing is written until the user approves a plan."""

    @service
    def goals(self) -> Goals:
        """An objective on which an agent starts round after round by itself."""

    @service
    def schedules(self) -> Schedules:
        """Prompts that sessions receive later. Only the interactive apps have it."""

    @service
    def worktrees(self) -> Worktrees:
        """The git worktrees that sessions work in. Only the apps have it."""

    @service
    def modes(self) -> Modes:
        """Named sets of rows, one of which each session runs under."""

    @service
    def code_runtime(self) -> CodeRuntime:
        """Runs the scripts that a model writes."""

    @service
    def storage(self) -> Storage:
        """Keeps a plugin's own data between runs."""

    @service
    def terminal(self) -> Terminal:
        """The status line, panels, keys and pickers. Only the terminal app has it."""

    @service
    def web(self) -> Web:
        """The slots and routes of the page. Only `dsh web` has it."""
