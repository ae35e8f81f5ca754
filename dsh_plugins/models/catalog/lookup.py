"""Looks up the limits and the price of a model, where its entry only assumes them.

The user's settings come first, then the endpoint, then the published list, then the family.
"""

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.http import Http
from dsh_hookspecs.launch import Launch
from dsh_hookspecs.models import Model, Provider
from dsh_plugins.models.catalog.families import family_facts
from dsh_plugins.models.catalog.price_list import PriceList, SavedFacts, today

_ASKING_SECONDS = 10


class Lookup:
    def __init__(self, launch: Launch) -> None:
        self._env = launch.env
        self._saved = SavedFacts(launch.home / "cache" / "models.json", today)
        """What hosted endpoints told earlier runs today, which spares a request."""
        self._price_list = PriceList(launch.home / "cache" / "prices.json")
        self._reported: dict[str, Json] = {}

    def completed(self, provider: Provider, model: Model) -> Model:
        """Return a model with each assumed field replaced by the best fact that is known."""
        family = family_facts(model.id)
        # A local server runs with less than a family's full limits, and often without its vision.
        facts = {} if provider.compat.get("local") else dict(family)
        facts |= self._price_list.facts(provider.catalog, model.id) if provider.catalog else {}
        reported = self._reported.get(_name(provider, model.id), {})
        facts |= reported
        inherited = {**family.get("compat", {}), **reported.get("compat", {})}
        if limit := inherited.pop("windowLimit", None):
            facts["context_window"] = min(limit, facts.get("context_window", limit))
        compat = {key: value for key, value in inherited.items() if key not in provider.compat}
        facts["compat"] = {**compat, **model.compat}
        return model._replace(**{name: facts[name] for name in model.assumed if name in facts})

    def has_asked(self, provider: Provider, model: str) -> bool:
        return _name(provider, model) in self._reported

    async def ask(self, http: Http, provider: Provider, model: str, key: str | None) -> None:
        """Ask the endpoint about a model. One that cannot be reached is asked again next time."""
        from dsh_plugins.kit.http import HttpError
        from dsh_plugins.models.catalog.endpoints import Server, reported_facts

        name = _name(provider, model)
        is_stable = provider.base_url.startswith("https:") and not provider.compat.get("local")
        facts = self._saved.entries.get(name, {}) if is_stable else {}
        if not facts:
            try:
                with trio.move_on_after(_ASKING_SECONDS):
                    facts = await reported_facts(Server(http, provider, key, self._env), model)
            except HttpError:
                return
            if facts and is_stable:
                self._saved.update({name: facts})
        self._reported[name] = facts


def _name(provider: Provider, model: str) -> str:
    """Name a model at an address, leaving out any password or query of that address."""
    return f"{provider.id} {provider.base_url.partition('?')[0].rpartition('@')[2]} {model}"
