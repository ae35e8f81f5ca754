"""Computes what a request's tokens cost."""

import time
from collections.abc import Mapping

from dsh_hookspecs.models import Usage

Price = Mapping[str, float]
# DeepSeek's peak hours, in UTC on weekdays. Chinese holidays are off-peak, which is ignored here.
_PEAK_HOURS = (1, 2, 3, 6, 7, 8, 9)


def cost_of(usage: Usage, price: Price, milliseconds: int | None = None) -> float:
    fresh = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
    prompt = (
        fresh * price["input"]
        + usage.cached_tokens * price.get("cached", price["input"])
        + usage.cache_write_tokens * price.get("cache_write", price["input"])
    )
    output = usage.output_tokens * price["output"]
    if "long_above" in price and usage.input_tokens > price["long_above"]:
        prompt, output = prompt * price["long_input_factor"], output * price["long_output_factor"]
    moment = time.gmtime(None if milliseconds is None else milliseconds / 1000)
    is_peak = moment.tm_wday < 5 and moment.tm_hour in _PEAK_HOURS
    return round((prompt + output) * (1 if is_peak else price.get("off_peak_factor", 1)) / 1e6, 12)
