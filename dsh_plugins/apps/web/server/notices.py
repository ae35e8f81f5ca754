"""Shows what plugins have to tell the user in the open pages, as well as on stderr."""

import math
import os
import time
from collections import deque

from dsh_hookspecs import Json
from dsh_hookspecs.web import Page, Web
from dsh_plugins.kit import Context, hookimpl, inject, plugin

_KEPT = 5
_OFFERED_SECONDS = 3


@plugin
class Notices:
    web: Web = inject()

    def apply(self, ctx: Context) -> None:
        self._recent = deque[Json](maxlen=_KEPT)
        self._offered_until = math.inf
        self.web.publish("notices", self._for_page)

    @hookimpl
    def notice(self, text: str) -> None:
        self._recent.append({"id": os.urandom(8).hex(), "text": text})
        self._offered_until = math.inf
        self.web.refresh()

    def _for_page(self, page: Page) -> list[Json]:
        """Offer notices for a while, since a page drops what arrives as it changes its session."""
        self._offered_until = min(self._offered_until, time.monotonic() + _OFFERED_SECONDS)
        if time.monotonic() > self._offered_until:
            self._recent.clear()
        return list(self._recent)
