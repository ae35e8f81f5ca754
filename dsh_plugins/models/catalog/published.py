"""A program that looks models up in the package `genai-prices`. `price_list.py` runs it.

It reads `{"day": "2027-01-31", "names": ["CATALOG/ID"]}` and prints the facts for each name.
"""

import json
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, StartDateConstraint, TieredPrices

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
_Rate = Decimal | TieredPrices | None


def published_facts(name: str, day: date) -> dict[str, Any]:
    """Return a model's `context_window`, its `price`, and the day `until` which that holds."""
    catalog, _, model = name.partition("/")
    if catalog == "huggingface":  # `ID:HOST` picks the host, and each host has its own prices
        model, _, host = model.partition(":")
        catalog = f"huggingface_{host}"
    providers = get_snapshot().providers
    provider = next((each for each in providers if each.id == catalog), None)
    found = provider and provider.find_model(model, all_providers=providers)
    if not found:
        return {}
    facts = {
        "context_window": found.context_window,
        "price": _price(found, day),
        "until": _next_change(found, day),
    }
    return {key: value for key, value in facts.items() if value}


def _next_change(model: ModelInfo, day: date) -> str | None:
    constraints = [p.constraint for p in model.prices] if isinstance(model.prices, list) else []
    starts = [each.start_date for each in constraints if isinstance(each, StartDateConstraint)]
    return min((start.isoformat() for start in starts if start > day), default=None)


def _price(model: ModelInfo, day: date) -> dict[str, float] | None:
    """Return a day's price. Of several for different hours, the highest keeps a budget safe."""
    hourly = [model.get_prices(datetime.combine(day, time(hour), UTC)) for hour in range(24)]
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


if __name__ == "__main__":
    question = json.load(sys.stdin)
    today = date.fromisoformat(question["day"])
    json.dump({name: published_facts(name, today) for name in question["names"]}, sys.stdout)
