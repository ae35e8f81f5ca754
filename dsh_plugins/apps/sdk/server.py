"""The methods of `dsh sdk`. They include all that DeepSeek Harness's own client calls."""

import trio

from dsh_hookspecs import Json, events
from dsh_hookspecs.agents import AgentOptions, Agents
from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_hookspecs.models import Llm, ModelConfig
from dsh_hookspecs.session_query import Checkpoints, SessionQuery
from dsh_hookspecs.sessions import Session
from dsh_plugins.apps.rpc.content import message_of
from dsh_plugins.apps.rpc.requests import NoParams, SessionRequest, invalid
from dsh_plugins.apps.rpc.server import Methods, RpcServer, identity
from dsh_plugins.apps.sdk import requests
from dsh_plugins.apps.sdk.session import ProgramSession
from dsh_plugins.kit import Agent, Context, ToolError, json

inject = ("agents", "conversations")
provides = ("app",)


def apply(ctx: Context) -> None:
    SdkServer(ctx).attach()


class SdkServer(RpcServer[ProgramSession]):
    _settings = requests.Initialize()

    def attach(self) -> None:
        super().attach()
        self._first_use = trio.Lock()
        self.ctx.on("agent_created", self._on_agent)
        self.ctx.on("session_event", self._on_event)

    def methods(self) -> Methods:
        return {
            "initialize": (requests.Initialize, self._initialize),
            "session/new": (requests.Open, self._new),
            "session/resume": (requests.Open, self._resume),
            "session/fork": (requests.Fork, self._fork),
            "session/list": (requests.ListSessions, self._list),
            "session/changes": (requests.Changes, self._changes),
            "session/close": (SessionRequest, self.close),
            "session/run": (requests.Prompt, lambda prompt: self.session(prompt).run(prompt)),
            "session/prompt": (requests.Prompt, self._prompt),
            "session/steer": (requests.Prompt, lambda prompt: self.session(prompt).steer(prompt)),
            "session/cancel": (SessionRequest, self.cancel),
            "session/working-directory/get": (SessionRequest, self._get_folder),
            "session/working-directory/set": (requests.SetFolder, self._set_folder),
            "shutdown": (NoParams, lambda _: self.close_all()),
        }

    def _on_agent(self, agent: Agent) -> None:
        if (parent := agent.options.parent) and (client := self.session_of(agent)):
            client.add_subagent(parent, agent)

    def _on_event(self, event: events.Event, session: Session) -> None:
        agent = self.ctx.require(Agents).live.get(session.id)
        if agent and (client := self.session_of(agent)):
            client.forward(agent, event)

    def _initialize(self, request: requests.Initialize) -> Json:
        if request.provider:
            if not request.model:
                raise invalid("params.model is missing. Name one of that provider's models.")
            self.ctx.require(Llm).route(ModelConfig(request.provider, request.model))
        if request.model:
            self.choices["model"] = "/".join(filter(None, (request.provider, request.model)))
        if request.reasoning_effort:
            self.choices["reasoning_effort"] = request.reasoning_effort
        self._settings = request
        return {"serverInfo": identity()}

    async def _start(self, id: str | None, options: requests.Options, *, resume: bool) -> Json:
        cwd, choices = options.cwd or self._settings.cwd, self.choices | options.choices
        async with self.opening(AgentOptions(cwd, id, resume, choices=choices)) as conversation:
            session = ProgramSession(self.ctx, self.peer, conversation, options)
            if self._settings.max_tokens:
                session.limit_replies(self._settings.max_tokens)
            # A program would not notice that a server is missing, so that fails the start.
            for server in [session.mount(*entry) for entry in options.mcp_servers.items()]:
                await server.ready()
        self.open[conversation.id] = session
        return {"sessionId": conversation.id}

    async def _new(self, request: requests.Open) -> Json:
        return await self._start(request.session_id, request.checked_options(), resume=False)

    async def _resume(self, request: requests.Open) -> Json:
        id, options = request.session_id, request.checked_options()
        id = None if id is None else self.stored_id(id, options.cwd)
        return await self._start(id, options, resume=True)

    async def _fork(self, request: requests.Fork) -> Json:
        options = request.checked_options()
        id = self.stored_id(request.session_id, options.cwd)
        fork = self.ctx.require(SessionQuery).fork(id, request.turn)
        return await self._start(fork.id, options, resume=True)

    async def _list(self, request: requests.ListSessions) -> Json:
        cwd = request.cwd or self._settings.cwd or str(self.ctx.launch.cwd)
        rows = [
            {"sessionId": s.info.id, "title": s.title, "turns": s.turns, "updatedAt": s.updated_at}
            for s in await self.ctx.require(SessionQuery).list(cwd)
        ]
        return {"sessions": rows}

    async def _changes(self, request: requests.Changes) -> Json:
        changes = await self.ctx.require(Checkpoints).changes(request.session_id, request.turn)
        return {"changes": [change._asdict() for change in changes]}

    async def _open_or_new(self, request: SessionRequest) -> ProgramSession:
        """Start a session at its first use, since DeepSeek Harness's client only picks an id."""
        async with self._first_use:
            if (id := request.session_id) not in self.open:
                id = (await self._new(requests.Open(id)))["sessionId"]
        return self.open[id]

    async def _prompt(self, request: requests.Prompt) -> Json:
        session = await self._open_or_new(request)
        message = session.conversation.send(await message_of(session.agent, request.content_blocks))
        session.report_running()
        return {"messageId": message.id}

    async def _get_folder(self, request: SessionRequest) -> Json:
        agent = (await self._open_or_new(request)).agent
        if not await self._is_folder(agent, agent.cwd):
            _move(agent, agent.session.info.cwd)
        return {"cwd": agent.cwd}

    async def _set_folder(self, request: requests.SetFolder) -> Json:
        agent = (await self._open_or_new(request)).agent
        folder = await self.ctx.require(Fs).resolve(json.well_formed(request.path), agent.cwd)
        if not await self._is_folder(agent, folder):
            raise ToolError(f"{folder} is not a folder.", "FS_NOT_FOUND")
        _move(agent, folder)
        return {"cwd": folder}

    async def _is_folder(self, agent: Agent, path: str) -> bool:
        policy = self.ctx.require(SandboxPolicy).for_agent(agent)
        info = await self.ctx.require(Fs).stat(path, policy)
        return bool(info and info.kind == "folder")


def _move(agent: Agent, folder: str) -> None:
    agent.session.log(events.CwdChanged(cwd=folder))
    agent.cwd = folder
