"""The Plugins section of the settings: the live tree, with switches and config forms."""

from starlette.requests import Request

from dsh_core import Loader
from dsh_core.files import parse_yaml
from dsh_core.hiding import without_secrets
from dsh_core.inventory import RowInfo
from dsh_core.profiles import user_files
from dsh_core.wording import snake_case
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import Fields
from dsh_plugins.apps.web.settings.patch_file import Setting, save
from dsh_plugins.kit import Context, hookimpl, inject, plugin


@plugin
class PluginTree:
    ctx: Context = inject()
    web: Web = inject()
    loader: Loader = inject()

    def apply(self, ctx: Context) -> None:
        self._revision = 0
        script, style = STATIC / "settings/plugins.js", STATIC / "settings/settings.css"
        self.web.add("settings", "plugins", title="Plugins", order=20, script=script, style=style)
        self.web.publish("plugins", lambda page: None if page.session else self._revision)
        self.web.route("GET", "/plugins", self._tree)
        self.web.route("POST", "/plugins/{row:path}", self._change)

    @hookimpl
    def internal_status(self) -> None:
        self._revision += 1
        self.web.refresh()

    async def _tree(self, request: Request) -> Json:
        needed = self._needed_by_the_page()
        rows = [
            row._asdict()
            | {"fields": [field._asdict() for field in row.fields], "locked": row.id in needed}
            | {"config": {snake_case(key): value for key, value in row.config.items()}}
            for row in self.loader.inventory()
        ]
        return {"rows": rows, "file": str(user_files(self.loader.profile, self.ctx.launch)[0])}

    def _needed_by_the_page(self) -> set[str]:
        """Without these there would be no page in which to switch them on again."""
        fibers = [self.ctx.fiber, *self.ctx.kernel.pinned]
        fibers += [claim.fiber for fiber in fibers for claim in fiber.injected.values()]
        return {fiber.name for fiber in fibers}

    def _dependents(self, row: RowInfo) -> list[str]:
        """A reload would find them too, but only by stopping them, and running turns with them."""
        others = [r for r in self.loader.inventory() if r.id not in (row.id, *row.members)]
        lost = set(row.provides).difference(*(other.provides for other in others))
        return [other.id for other in others if lost.intersection(other.inject)]

    async def _change(self, request: Request) -> Json:
        """`values` holds JSON values, and `texts` YAML as it was typed. Null is the default."""
        fields, id = await Fields.of(request), request.path_params["row"]
        if (row := next((row for row in self.loader.inventory() if row.id == id), None)) is None:
            raise DshError(f"there is no row {id!r}.", "NOT_FOUND")
        if (enabled := fields.get("enabled", bool)) is not None:
            if id in self._needed_by_the_page():
                raise ConfigError(f"this page needs {id!r}. Switch it in a patch file.")
            if not enabled and (users := self._dependents(row)):
                raise ConfigError(
                    f"{id!r} is needed by {', '.join(users)}. Switch those off first."
                )
            return await save(self.loader, [Setting(id, ("disabled",), not enabled)])
        typed = (fields.get("texts", dict) or {}).items()
        values = {key: parse_yaml(str(text), key).value for key, text in typed}
        values |= fields.get("values", dict) or {}
        hidden = without_secrets("x", secret=True)
        settings = []
        for key, value in values.items():
            if hidden in str(value):
                raise ConfigError(f"{key} holds a secret, so edit it in {row.origin}.")
            # `merge` would keep the keys that were taken out of a mapping.
            steps = [None, value] if isinstance(value, dict) else [value]
            settings += [Setting(id, ("merge", key), step) for step in steps]
        return await save(self.loader, settings)
