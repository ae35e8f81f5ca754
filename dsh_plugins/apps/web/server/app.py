"""The `app` of `dsh web`: it serves the page and what is in its slots."""

import gzip
import socket
import sys
from argparse import ArgumentParser, Namespace
from functools import partial

import trio
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route, Router, WebSocketRoute

from dsh_hookspecs.checks import Port
from dsh_hookspecs.conversations import Conversations
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server import address
from dsh_plugins.apps.web.server.exchange import refusal
from dsh_plugins.apps.web.server.gate import Gate, load_token
from dsh_plugins.apps.web.server.memory import release_freed_memory
from dsh_plugins.apps.web.server.slots import Slots
from dsh_plugins.apps.web.server.stream import serve_page
from dsh_plugins.kit import Context, Service, TurnEnd, hookimpl, inject, plugin

_SERVER_STOPPED = TurnEnd("interrupted", "dsh web was stopped during this turn.", "INTERRUPTED")
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_PAGES = ("/", "/session/{rest:path}", "/settings", "/settings/{rest:path}")


@plugin
class Server(Service):
    name = "app"
    ctx: Context = inject()
    web: Slots = inject()
    port: Port = 3080
    """The port to listen on, which is read at the start. 0 takes any free port."""

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        help = f"the port (default: {self.port}; 0 takes any free one)"
        parser.add_argument("--port", type=int, default=self.port, metavar="N", help=help)
        address.add_flags(parser)
        parser.add_argument("--no-open", action="store_true", help="do not start a browser")
        help = "make a new link, and lock out every browser that has the old one"
        parser.add_argument("--new-token", action="store_true", help=help)

    async def main(self, args: Namespace) -> int:
        listener, where = address.listen(args)
        token = load_token(self.ctx.launch.home, renew=args.new_token)
        gate = Gate(self._router(), token, listener.getsockname()[1], where)
        print(f"dsh web is at {where.own}/?token={token}", flush=True)
        print("Keep that link to yourself. Ctrl+C stops the server.", flush=True)
        if where.public:
            self.web.make_link = lambda: f"{where.public}/?token={gate.ticket()}"
            _print_invitation(self.web.make_link())
        if not args.no_open:
            self._open_browser(f"{where.own}/?token={gate.ticket()}")
        self.ctx.spawn(release_freed_memory)
        try:
            await _serve(gate, listener, args)
        finally:  # or the turns would end as if the user had pressed Stop
            conversations = self.ctx.get(Conversations)
            for conversation in conversations.live.values() if conversations else ():
                conversation.interrupt(_SERVER_STOPPED)
        return 0

    def _open_browser(self, url: str) -> None:
        import webbrowser

        # Without a display, `webbrowser` would start a text browser on top of this program.
        has_display = any(map(self.ctx.launch.env.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
        if has_display or sys.platform == "darwin":
            in_thread = partial(trio.to_thread.run_sync, abandon_on_cancel=True)
            self.ctx.spawn(in_thread, webbrowser.open, url)

    def _router(self) -> Router:
        async def index(request: Request) -> Response:
            return HTMLResponse((STATIC / "index.html").read_bytes())

        async def asset(request: Request) -> Response:
            name = request.path_params["name"]
            return _file(request, dict(self.web.assets).get(name))

        async def static(request: Request) -> Response:
            name = request.path_params["name"]
            return _file(request, files[name].read_bytes() if name in files else None)

        files = {str(path.relative_to(STATIC)): path for path in STATIC.rglob("*.*")}
        routes = [
            WebSocketRoute("/api/stream", partial(serve_page, self.web)),
            Mount("/api", self.web.api),
            Route("/static/{name:path}", static),
            Route("/plugins/{name}", asset),
            *(Route(path, index) for path in _PAGES),
        ]
        return Router(routes, redirect_slashes=False)


def _file(request: Request, content: bytes | None) -> Response:
    if content is None:
        return refusal(404, "there is no such file, or its plugin was unloaded.", "NOT_FOUND")
    media_type = _MEDIA_TYPES.get(request.path_params["name"].rpartition(".")[2])
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(content, media_type=media_type)
    return Response(gzip.compress(content, 1), 200, {"content-encoding": "gzip"}, media_type)


def _print_invitation(link: str | None) -> None:
    print(f"From another device, once and within five minutes: {link}", flush=True)
    if link and sys.stdout.isatty():
        import segno

        segno.make(link).terminal(compact=True)


async def _serve(gate: Gate, listener: socket.socket, args: Namespace) -> None:
    from hypercorn.config import Config  # only now, while the browser is starting
    from hypercorn.trio import serve

    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.loglevel, config.include_server_header = "WARNING", False
    if args.tls_cert:
        config.certfile, config.keyfile = args.tls_cert, args.tls_key or args.tls_cert
        config.alpn_protocols = ["http/1.1"]  # the gate checks the headers of that version
    config.keep_alive_timeout = 8  # longer than clients such as httpx reuse a connection
    config.graceful_timeout, config.websocket_max_message_size = 0, 4096
    await serve(gate, config, mode="asgi")  # type: ignore[arg-type]
