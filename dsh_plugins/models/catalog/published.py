"""Prices and context windows from the package `genai-prices`, which is slow to import."""

from datetime import UTC, datetime
from decimal import Decimal

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, TieredPrices

from dsh_hookspecs import Json

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
_Rate = Decimal | TieredPrices | None


def published_facts(catalog: str, model: str) -> Json:
    """Return the `context_window` and `price` of a model, as far as they are published."""
    if catalog == "huggingface":  # `ID:HOST` picks the host, and each host has its own prices
        model, _, host = model.partition(":")
        catalog = f"huggingface_{host}"
    providers = get_snapshot().providers
    provider = next((each for each in providers if each.id == catalog), None)
    found = provider and provider.find_model(model, all_providers=providers)
    if not found:
        return {}
    facts = {"context_window": found.context_window, "price": _price(found)}
    return {name: value for name, value in facts.items() if value}


def _price(model: ModelInfo) -> dict[str, float] | None:
    """Take today's price. Of several for different hours, the highest keeps a budget safe."""
    now = datetime.now(UTC)
    hourly = [model.get_prices(now.replace(hour=hour)) for hour in range(24)]
    prices = max(hourly, key=lambda each: _base(each.output_mtok))
    rates: dict[str, _Rate] = {name: getattr(prices, key) for name, key in _RATES.items()}
    if rates["input"] is None or rates["output"] is None:
        return None
    price = {name: _base(rate) for name, rate in rates.items() if rate is not None}
    for name in ("input", "output"):
        if isinstance(rate := rates[name], TieredPrices) and rate.tiers and rate.base:
            price = {"long_input_factor": 1, "long_output_factor": 1} | price
            price["long_above"] = rate.tiers[0].start
            price[f"long_{name}_factor"] = float(rate.tiers[-1].price / rate.base)
    return price


def _base(rate: _Rate) -> float:
    return float(rate.base if isinstance(rate, TieredPrices) else rate or 0)
