"""Finds the model that a user means by a short name, such as `sonnet` or `pro`."""

import difflib
import re
from collections.abc import Callable, Mapping

from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.models import Provider

_SHOWN = 4


def within(provider: Provider, name: str) -> str | None:
    """Return the first listed model whose id has all the words of a name, if there is one."""
    ids, wanted = [model.id for model in provider.models], _words(name)
    same = (id for id in ids if id.lower() == name.lower())
    similar = (id for id in ids if wanted and set(wanted) <= set(_words(id)))
    return next(same, None) or next(similar, None)


def full_name(
    name: str,
    usual: str,
    providers: Mapping[str, Provider],
    readiness: Callable[[Provider], int],
    is_priced: Callable[[str], bool],
) -> tuple[str, str]:
    """Return the provider and id for a name without a provider. Raises ConfigError.

    The usual provider is tried first, and then those that are most ready for use. `is_priced`
    says whether the price list has an id for the usual provider.
    """
    default = providers.get(usual)
    if default and (id := within(default, name)):
        return usual, id
    # The user's own server may have any name, and its prompts must not go to another by mistake.
    if default is None or not default.catalog or not default.models:
        return usual, name
    if named := providers.get(name.lower()):
        if not named.models:
            problem = f"name a model, as in {named.id}/ID. `dsh models {named.id}` lists them."
            raise ConfigError(f"UNKNOWN_MODEL: {problem}", "UNKNOWN_MODEL")
        return named.id, named.models[0].id
    found = [(each, id) for each in providers.values() if (id := within(each, name))]
    best = max((readiness(provider) for provider, _ in found), default=0)
    found = [(provider, id) for provider, id in found if readiness(provider) == best]
    if len({_family(id) for _, id in found}) == 1:
        return found[0][0].id, found[0][1]
    is_usual_family = any(_family(name) == _family(model.id) for model in default.models)
    if not found and (is_usual_family or is_priced(name)):
        return usual, name  # an older or newer model than those that are listed
    near = [f"{provider.id}/{id}" for provider, id in found] or _nearest(name, providers)
    hint = f" The nearest are {', '.join(near[:_SHOWN])}." if near else ""
    raise ConfigError(
        f"UNKNOWN_MODEL: {name!r} names {'several models' if found else 'no known model'}.{hint}"
        f" Write PROVIDER/ID, such as {usual}/{name or 'ID'} for a model that is not listed.",
        "UNKNOWN_MODEL",
    )


def _nearest(name: str, providers: Mapping[str, Provider]) -> list[str]:
    def likeness(id: str) -> float:
        parts = (id.lower(), *_words(id))
        return max(difflib.SequenceMatcher(None, name.lower(), part).ratio() for part in parts)

    scores = {f"{p.id}/{m.id}": likeness(m.id) for p in providers.values() for m in p.models}
    return sorted((each for each in scores if scores[each] >= 0.7), key=lambda each: -scores[each])


def _words(name: str) -> list[str]:
    """Split an id into words and whole version numbers, so that `5-5` does not match `5-6`."""
    return [word.replace("-", ".") for word in re.findall(r"[a-z]+|\d+(?:[-.]\d\b)*", name.lower())]


def _family(id: str) -> str:
    """Return the first word of an id after the publisher, such as `claude`."""
    return "".join(_words(re.sub(r"^(.*/|([a-z]+\.)+)", "", id))[:1])
