"""The methods that an editor calls."""

import time
from argparse import ArgumentParser, Namespace

from dsh_hookspecs import Json
from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.session_query import SessionQuery
from dsh_plugins.apps.acp import requests, settings, sign_in
from dsh_plugins.apps.acp.session import EditorSession
from dsh_plugins.apps.rpc.requests import NoParams, SessionRequest
from dsh_plugins.apps.rpc.server import Methods, RpcServer, identity
from dsh_plugins.kit import Context

inject = ("agents", "conversations")
provides = ("app",)

PROTOCOL_VERSION = 1
_PAGE_SIZE = 100
_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "fork": {}, "close": {}},
}


def apply(ctx: Context) -> None:
    AcpServer(ctx).attach()


class AcpServer(RpcServer[EditorSession]):
    _shows_forms = False

    def attach(self) -> None:
        super().attach()
        self.ctx.on("cli/options", self._add_options)

    def _add_options(self, parser: ArgumentParser) -> None:
        help = "ask for the model's key and store it; editors add this flag themselves"
        parser.add_argument(sign_in.FLAG, action="store_true", help=help)

    async def main(self, args: Namespace) -> int:
        self._sign_in = sign_in.SignIn(self.ctx, getattr(args, "model", None))
        return await (self._sign_in.ask_for_key() if args.sign_in else super().main(args))

    def methods(self) -> Methods:
        return {
            "initialize": (requests.Initialize, self._initialize),
            "authenticate": (NoParams, lambda _: self._sign_in.check()),
            "session/new": (requests.New, self._new),
            "session/load": (requests.Reopen, lambda request: self._reopen(request, replay=True)),
            "session/resume": (requests.Reopen, self._reopen),
            "session/fork": (requests.Reopen, self._fork),
            "session/list": (requests.ListSessions, self._list),
            "session/close": (SessionRequest, self.close),
            "session/prompt": (requests.Prompt, lambda p: self.session(p).prompt(p.prompt)),
            "session/cancel": (SessionRequest, self.cancel),
            "session/set_mode": (requests.SetMode, self._set_mode),
            "session/set_config_option": (requests.SetOption, self._set_option),
        }

    def _initialize(self, request: requests.Initialize) -> Json:
        forms = request.client_capabilities.get("elicitation")
        self._shows_forms = isinstance(forms, dict) and forms.get("form") is not None
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": identity(),
            "agentCapabilities": _CAPABILITIES,
            "authMethods": self._sign_in.methods(request.client_capabilities),
        }

    async def _new(self, request: requests.New) -> Json:
        agent = (await self._start(request, None)).agent
        return {"sessionId": agent.id, **settings.settings(agent)}

    async def _reopen(self, request: requests.Reopen, *, replay: bool = False) -> Json:
        id = self.stored_id(request.session_id, request.cwd)
        if earlier := self.open.pop(id, None):  # the editor may have other servers for it now
            await earlier.conversation.close(keep=True)
        session = await self._start(request, id)
        if replay:
            session.replay()
        return settings.settings(session.agent)

    async def _fork(self, request: requests.Reopen) -> Json:
        request.servers()  # checked first, or a mistake in them would leave a fork behind
        id = self.ctx.require(SessionQuery).fork(self.stored_id(request.session_id, request.cwd)).id
        return {"sessionId": id, **settings.settings((await self._start(request, id)).agent)}

    async def _start(self, request: requests.New, id: str | None) -> EditorSession:
        servers = request.servers()
        options = AgentOptions(request.cwd, id, id is not None, choices=self.choices)
        async with self.opening(options) as conversation:
            query = self.ctx.get(SessionQuery)
            spent = (await query.cost(id)).usd if id and query else 0.0
            session = EditorSession(self.ctx, self.peer, conversation, spent)
            if self._shows_forms:
                session.ctx.on("user_questions", session.ask)
            for name, entry in servers.items():
                session.mount(name, entry)
            settings.settings(session.agent)  # an unknown model fails here, and leaves nothing open
        self.open[conversation.id] = session
        session.ctx.spawn(session.greet)  # after the response, from which the editor learns the id
        return session

    async def _list(self, request: requests.ListSessions) -> Json:
        end = int(request.cursor) + _PAGE_SIZE
        query = self.ctx.require(SessionQuery)
        if request.cwd and self.choices.get("worktree"):  # each session has a folder of its own
            found = [s for s in await query.list() if self.project_of(s.info.cwd) == request.cwd]
        else:
            found = list(await query.list(request.cwd, limit=end + 1))
        rows = [
            {
                "sessionId": summary.info.id,
                "cwd": self.project_of(summary.info.cwd),
                "title": summary.title or None,
                "updatedAt": time.strftime("%FT%TZ", time.gmtime(summary.updated_at / 1000)),
            }
            for summary in found[int(request.cursor) : end]
        ]
        return {"sessions": rows} | ({"nextCursor": str(end)} if found[end:] else {})

    def _set_mode(self, request: requests.SetMode) -> None:
        settings.choose(self.session(request).agent, "mode", request.mode_id)

    def _set_option(self, request: requests.SetOption) -> Json:
        agent = self.session(request).agent
        settings.choose(agent, request.config_id, request.value)
        return {"configOptions": settings.config_options(agent)}
