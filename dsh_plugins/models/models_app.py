"""`dsh models`: what is configured, and what an endpoint offers."""

from argparse import ArgumentParser, Namespace

from dsh_core.wording import printable
from dsh_hookspecs.errors import ConfigError, ModelError
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Llm, Model, ModelConfig, Models, Provider
from dsh_plugins.kit import Context, Service, hookimpl, inject, json, plugin
from dsh_plugins.kit.flags import hide_agent_flags
from dsh_plugins.kit.tables import table


@plugin
class ModelsApp(Service):
    name = "app"
    ctx: Context = inject()
    llm: Llm = inject()
    models: Models = inject()
    meter: Meter = inject()

    @hookimpl(trylast=True)
    def cli_options(self, parser: ArgumentParser) -> None:
        hide_agent_flags(parser)
        parser.usage = "dsh models [PROVIDER] [--json]"
        help = "ask this provider's endpoint which models it offers"
        parser.add_argument("provider", nargs="?", metavar="PROVIDER", help=help)
        parser.add_argument("--json", action="store_true", help="print one JSON object a line")

    async def main(self, args: Namespace) -> int:
        if args.provider:
            await self._print_offered(args.provider, as_json=args.json)
        elif args.json:
            for provider, model in self._listed():
                print(json.dumps(self._facts(provider, model)).decode())
        else:
            self._print_table()
        try:
            self.llm.route(self.models.default)
        except ModelError as error:
            self.ctx.notice(f"check agent-default-model in settings.yaml: {error}")
        return 0

    async def _print_offered(self, provider: str, *, as_json: bool) -> None:
        try:
            ids = await self.llm.offered(provider)
        except ModelError as error:
            kind = ConfigError if error.code == "UNKNOWN_MODEL" else ModelError
            raise kind(f"{error.code}: {error}", error.code) from error
        for name in (f"{provider}/{id}" for id in ids):
            print(json.dumps({"model": name}).decode() if as_json else _one_line(name))

    def _listed(self) -> list[tuple[Provider, Model]]:
        """List the models to show. `*` stands for those of a provider that lists none."""
        configured = self.models.configured()
        return [
            self.llm.route(ModelConfig(provider.id, model.id))
            for provider in self.llm.providers().values()
            for model in provider.models or [provider.unlisted._replace(id="*")]
            if not provider.models or f"{provider.id}/{model.id}" in configured
        ]

    def _facts(self, provider: Provider, model: Model) -> dict[str, object]:
        name = f"{provider.id}/{model.id}"
        return {
            "model": name,
            "default": name == self.models.default.name,
            "api": provider.api,
            "contextWindow": model.context_window,
            "maxTokens": model.max_tokens,
            "images": model.images,
            "price": self.meter.price(name),
            "ready": self.llm.has_key(provider),
        }

    def _print_table(self) -> None:
        rows = [("  MODEL", "WINDOW", "IMAGES", "USD PER 1M IN / OUT", "KEY")]
        for provider, model in self._listed():
            name = f"{provider.id}/{model.id}"
            price = self.meter.price(name)
            key = "set" if self.llm.has_key(provider) else f"needs {provider.api_key_env}"
            key = "none needed" if provider.key_optional or not provider.api_key_env else key
            mark = ">" if name == self.models.default.name else " "
            rates = f"{price['input']:g} / {price['output']:g}" if price else "unknown"
            images = "yes" if model.images else "no"
            rows.append((f"{mark} {name}", f"{model.context_window:,}", images, rates, key))
        print(table(*rows))
        print("\n> is the default. `dsh models PROVIDER` asks an endpoint what it offers.")


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
