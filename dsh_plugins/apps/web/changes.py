"""The Changes tab: every file that a session changed, as one diff."""

from starlette.requests import Request

from dsh_hookspecs import Json
from dsh_hookspecs.session_query import Checkpoints
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.kit import Context

inject = ["web", "checkpoints"]


def apply(ctx: Context) -> None:
    async def changes(request: Request) -> list[Json]:
        files = await ctx.require(Checkpoints).changes(request.path_params["id"])
        return [file._asdict() for file in files]

    script, style = STATIC / "changes.js", STATIC / "changes.css"
    web = ctx.require(Web)
    web.add("tab", "changes", title="Changes", order=20, script=script, style=style)
    web.route("GET", "/sessions/{id}/changes", changes)
