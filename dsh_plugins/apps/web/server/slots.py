"""The `web` service: the parts, routes and topics that plugins have added."""

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple, TypeVar, get_args

import trio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from dsh_core.tasks import settle
from dsh_core.wording import describe, nearest
from dsh_hookspecs import Json, Undo
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.web import Handler, Page, Render, Slot
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import body_of, json_response, refusal
from dsh_plugins.kit import ConfigError, Context, Service, plugin, with_caller

T = TypeVar("T")


class Part(NamedTuple):
    slot: Slot
    id: str
    title: str
    order: int
    icon: str
    render: Render | None
    script: str | None
    style: str | None
    """`script` and `style` are URLs."""
    session: str | None = None
    """The only session that shows it, if a plugin of that session's agent added it."""


class Topic(NamedTuple):
    name: str
    value: Callable[[Page], object]


@plugin
class Slots(Service):
    name = "web"

    def apply(self, ctx: Context) -> None:
        self.api = Router(redirect_slashes=False)
        self.topics = [Topic("parts", lambda page: self._listing(page.session))]
        self.assets: list[tuple[str, bytes]] = []
        self.changed = trio.Event()
        self.make_link: Callable[[], str | None] = lambda: None
        """The server sets this, once it knows its public address."""
        self._parts: list[Part] = []
        self.api.add_route("/parts/{slot}/{id:path}", _endpoint(self._render, ctx), ["POST"])

    @with_caller
    def add(
        self,
        caller: Context,
        slot: Slot,
        id: str,
        *,
        title: str = "",
        order: int = 100,
        icon: str = "plug",
        render: Render | None = None,
        script: Path | str | None = None,
        style: Path | str | None = None,
    ) -> Undo:
        if slot not in get_args(Slot):
            raise ConfigError(f"the page has no slot {slot!r}.{nearest(slot, get_args(Slot))}")
        if not (render or script or style):
            raise ConfigError(f"the {slot} {id!r} needs `render`, `script` or `style`.")
        urls = self._serve(caller, script, "js"), self._serve(caller, style, "css")
        session = None if slot == "settings" else _session_of(caller)
        part = Part(slot, id, title or id, order, icon, render, *urls, session)
        return self._keep(caller, self._parts, part)

    @with_caller
    def route(self, caller: Context, method: str, path: str, handler: Handler) -> Undo:
        if not path.startswith("/"):
            raise ConfigError(f"a route must start with a slash. Write '/{path}'.")
        route = Route(path, _endpoint(handler, caller), methods=[method])
        return self._keep(caller, self.api.routes, route)

    @with_caller
    def publish(self, caller: Context, topic: str, value: Callable[[Page], object]) -> Undo:
        return self._keep(caller, self.topics, Topic(topic, value))

    def sign_in_link(self) -> str | None:
        return self.make_link()

    def refresh(self) -> None:
        self.changed.set()
        self.changed = trio.Event()

    def _keep(self, caller: Context, kept: list[T], item: T) -> Undo:
        """Put an item first, where it wins over older ones, until its plugin unloads."""

        def withdraw() -> None:
            kept.remove(item)
            self.refresh()

        undo = caller.registration(withdraw)
        kept.insert(0, item)
        self.refresh()
        return undo

    def _serve(self, caller: Context, source: Path | str | None, suffix: str) -> str | None:
        if source is None:
            return None
        if isinstance(source, Path) and source.is_relative_to(STATIC):
            return f"/static/{source.relative_to(STATIC)}"
        content = source.read_bytes() if isinstance(source, Path) else source.encode()
        # Named by content, since a browser runs the module of one URL only once.
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.{suffix}"
        self._keep(caller, self.assets, (name, content))
        return f"/plugins/{name}"

    def _shown(self, session: str | None) -> dict[tuple[str, str], Part]:
        parts = (part for part in reversed(self._parts) if part.session in (None, session))
        return {(part.slot, part.id): part for part in parts}

    def _listing(self, session: str | None) -> list[Json]:
        parts = sorted(self._shown(session).values(), key=lambda part: (part.order, part.id))
        return [part._asdict() | {"render": part.render and id(part.render)} for part in parts]

    async def _render(self, request: Request) -> Json:
        from markupsafe import escape

        given, place = await body_of(request), request.path_params
        part = self._shown(given.get("session")).get((place["slot"], place["id"]))
        if part is None or part.render is None:
            raise DshError("the plugin behind this view is not loaded any more.", "NOT_FOUND")
        return {"html": str(escape(await settle(part.render(given))))}


def _session_of(caller: Context) -> str | None:
    agents = caller.get(Agents) if caller.scope.ancestors else None
    live = agents.live.values() if agents else ()
    return next((agent.id for agent in live if agent.ctx.scope in caller.scope.chain), None)


def _endpoint(handler: Handler, owner: Context) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            await request.body()  # or Hypercorn would hang up after an early answer
            with owner.calling():
                result = await handler(request)
            return result if isinstance(result, Response) else json_response(result)
        except DshError as error:
            return refusal(404 if error.code.endswith("NOT_FOUND") else 400, str(error), error.code)
        except Exception as error:
            return refusal(500, describe(error), "INTERNAL")

    return endpoint
