"""The Phone section of the settings: a one-time link for another device, as a QR code."""

from starlette.requests import Request

from dsh_hookspecs import Json
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.kit import Context

inject = ["web"]


def apply(ctx: Context) -> None:
    async def invite(request: Request) -> Json | None:
        import segno

        if (link := web.sign_in_link()) is None:
            return None
        return {"link": link, "image": segno.make(link).svg_data_uri(scale=6, light="white")}

    web = ctx.require(Web)
    script, style = STATIC / "settings/phone.js", STATIC / "settings/settings.css"
    web.add("settings", "phone", title="Phone", order=50, script=script, style=style)
    web.route("POST", "/invitations", invite)
