"""Shows what plugins have to tell the user in the open pages, as well as on stderr."""

from collections import deque
from itertools import count

from dsh_hookspecs import Json
from dsh_hookspecs.web import Page, Web
from dsh_plugins.kit import Context

inject = ["web"]
_KEPT = 5


def apply(ctx: Context) -> None:
    web = ctx.require(Web)
    recent, numbers = deque[Json](maxlen=_KEPT), count(1)

    def keep(text: str) -> None:
        recent.append({"number": next(numbers), "text": text})
        web.refresh()

    def news(page: Page) -> Json | None:
        """Give the notices to the first page that asks, so that each is shown only once."""
        notices = list(recent)
        recent.clear()
        return {"notices": notices} if notices else None

    ctx.on("notice", keep)
    web.publish("notices", news)
