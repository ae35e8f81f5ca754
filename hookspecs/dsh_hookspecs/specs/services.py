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
        """The program that the `dsh` command runs once the rows have loaded."""

    @service
    def loader(self) -> Loader:
        """Knows the running profile and its rows, and reloads them. The kernel provides it."""

    @service
    def agents(self) -> Agents:
        """Starts agents, and keeps track of the open ones."""

    @service
    def conversations(self) -> Conversations:
        """Opens the conversations that users hold in the apps, and queues their messages."""

    @service
    def agent_loop(self) -> AgentLoop:
        """Takes the steps of a turn. It is looked up anew for each turn."""

    @service
    def system_prompt(self) -> SystemPrompt:
        """Builds the system prompt, and tells the model about facts that change."""

    @service
    def tools(self) -> Tools:
        """Keeps the tools, and takes each call through the guards and hooks."""

    @service
    def sessions(self) -> Sessions:
        """Creates, opens and reads session logs."""

    @service
    def session_query(self) -> SessionQuery:
        """Lists, searches, forks, exports and explains stored sessions."""

    @service
    def checkpoints(self) -> Checkpoints:
        """Records an agent's changes to the workspace, and can undo them."""

    @service
    def llm(self) -> Llm:
        """Sends requests to models."""

    @service
    def models(self) -> Models:
        """Lists the models, and chooses the one that an agent uses."""

    @service
    def meter(self) -> Meter:
        """Counts tokens and money, and stops a run at its limits."""

    @service
    def credentials(self) -> Credentials:
        """Looks up API keys by name, and stores them."""

    @service
    def http(self) -> Http:
        """Gives out httpx clients that use the user's proxies and certificates."""

    @service
    def fs(self) -> Fs:
        """Reads and writes files, as far as a sandbox policy allows."""

    @service
    def subprocess(self) -> Subprocess:
        """Runs commands, confined by a sandbox policy."""

    @service
    def sandbox_policy(self) -> SandboxPolicy:
        """Says which sandbox policy applies to an agent or a call."""

    @service
    def sandbox(self) -> Sandbox:
        """Confines the commands of this machine."""

    @service
    def permission(self) -> Permission:
        """Holds each agent's preset, and the rules that allow, deny or ask about calls."""

    @service
    def approval(self) -> Approval:
        """Asks the user whether a tool call may run."""

    @service
    def trust(self) -> Trust:
        """Says which of a project's own files may be used."""

    @service
    def commands(self) -> Commands:
        """Keeps and runs the slash commands."""

    @service
    def skills(self) -> Skills:
        """Finds the skills, which are instructions that the model loads when it needs them."""

    @service
    def jobs(self) -> Jobs:
        """Keeps track of background work, and tells the model when it ends."""

    @service
    def mcp(self) -> Mcp:
        """Connects to MCP servers, and reports their state."""

    @service
    def setups(self) -> Setups:
        """Reads the user's settings and plugins for Claude Code and Codex."""

    @service
    def marketplaces(self) -> Marketplaces:
        """Installs plugins from marketplaces. Only `dsh plugin` and `dsh web` have it."""

    @service
    def web_search(self) -> WebSearch:
        """Searches the web for the tool `web_search`."""

    @service
    def subagents(self) -> Subagents:
        """Starts subagents, in this process or in other programs."""

    @service
    def plan(self) -> Plan:
        """Turns on plan mode, in which nothing is written until the user approves a plan."""

    @service
    def goals(self) -> Goals:
        """Keeps an agent working on an objective, round after round."""

    @service
    def schedules(self) -> Schedules:
        """Sends prompts to sessions at later times. Only the interactive apps have it."""

    @service
    def worktrees(self) -> Worktrees:
        """Makes and merges the git worktrees of sessions. Only the apps have it."""

    @service
    def modes(self) -> Modes:
        """Lists the modes, which are named sets of rows. Each session runs in one."""

    @service
    def code_runtime(self) -> CodeRuntime:
        """Runs the scripts that a model writes."""

    @service
    def storage(self) -> Storage:
        """Keeps a plugin's own data between runs."""

    @service
    def terminal(self) -> Terminal:
        """Adds status items, panels and keys, and shows pickers. Only the terminal app has it."""

    @service
    def web(self) -> Web:
        """Adds content to the page, and routes to its server. Only `dsh web` has it."""
