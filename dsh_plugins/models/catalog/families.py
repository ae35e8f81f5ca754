"""What the members of a model family have in common, whoever hosts them."""

import re
from functools import cache
from typing import NamedTuple

from dsh_hookspecs import Json


class _Family(NamedTuple):
    pattern: str
    """Searched for in the id in lower case, with each dot written as a hyphen."""
    window: int
    """Assumed where neither the endpoint nor the price list gives the window."""
    max_tokens: int
    images: bool
    efforts: str | None
    """Separated by spaces. Empty for a model that does not reason, and None if unknown."""
    compat: Json = {}  # noqa: RUF012


_CLAUDE = {"eagerToolInput": True}
_BUDGETED = _CLAUDE | {"thinksOnBudget": True}
_THINKS = _CLAUDE | {"reasoningSummary": True}
_GPT = {"reasoningSummary": True}
# These models cost twice as much above this size, so the history is compacted before it.
_TIERED_GPT = _GPT | {"windowLimit": 272_000}
_GEMINI = {"plainSchemas": True}
_MISTRAL = {"strictRoles": True, "shortCallIds": True}
_KIMI = {"requiresReasoningContent": True}
_LOW_TO_HIGH = "low medium high"
_LOW_TO_MAX = "low medium high xhigh max"
_BUDGETS = "off minimal low medium high"

# The first match counts.
# fmt: off
_FAMILIES = (
    _Family(r"claude-3-(5-)?(haiku|sonnet|opus)", 200_000, 4096, True, ""),
    _Family(r"claude-(3-7|(sonnet|haiku|opus)-4-5)", 200_000, 64_000, True, _BUDGETS, _BUDGETED),
    _Family(r"claude-(sonnet|opus)-4(-[01]\b|[-@]\d{8}|$)", 200_000, 32_000, True, _BUDGETS,
            _BUDGETED),
    _Family(r"claude-\w+-4-6", 1_000_000, 128_000, True, "off low medium high max", _CLAUDE),
    _Family(r"claude-\w+-4-[78]|claude-(opus|sonnet)-5(?!-\d\b)", 1_000_000, 128_000, True,
            f"off {_LOW_TO_MAX}", _CLAUDE),
    _Family(r"claude-haiku-[5-9]", 1_000_000, 128_000, True, f"off {_LOW_TO_MAX}", _THINKS),
    _Family(r"claude-[a-z]+-[5-9]", 1_000_000, 128_000, True, _LOW_TO_MAX, _THINKS),

    _Family(r"gpt-oss", 131_072, 32_768, False, _LOW_TO_HIGH),
    _Family(r"gpt-4o", 128_000, 16_384, True, ""),
    _Family(r"gpt-4-1\b", 1_000_000, 32_768, True, ""),
    _Family(r"gpt-.*chat", 128_000, 16_384, True, None),
    _Family(r"gpt-5-\d-pro", 272_000, 128_000, True, "medium high xhigh", _TIERED_GPT),
    _Family(r"gpt-5-1\b", 272_000, 128_000, True, f"off {_LOW_TO_HIGH}", _TIERED_GPT),
    _Family(r"gpt-5-[2-5]\b", 272_000, 128_000, True, f"off {_LOW_TO_HIGH} xhigh", _TIERED_GPT),
    _Family(r"gpt-(5-6-(sol|terra|luna)|6-(sol|luna)|6-1-terra)", 272_000, 128_000, True,
            f"off {_LOW_TO_MAX}", _TIERED_GPT),
    _Family(r"gpt-(5-6|[6-9])\b", 272_000, 128_000, True, _LOW_TO_MAX, _TIERED_GPT),
    _Family(r"gpt-5\b", 272_000, 128_000, True, f"minimal {_LOW_TO_HIGH}", _TIERED_GPT),
    _Family(r"(^|/)o[34]\b", 200_000, 100_000, True, _LOW_TO_HIGH, _GPT),

    _Family(r"gemini-2-5-flash", 1_048_576, 65_536, True, _BUDGETS, _GEMINI),
    _Family(r"gemini-(.*flash-lite|3-([56]-)?flash)", 1_048_576, 65_536, True,
            f"minimal {_LOW_TO_HIGH}", _GEMINI),
    _Family(r"gemini-4-(argon|carbon)", 1_048_576, 32_768, True, _LOW_TO_HIGH, _GEMINI),
    _Family(r"gemini-", 1_048_576, 65_536, True, _LOW_TO_HIGH, _GEMINI),

    _Family(r"deepseek-v4-pro", 1_000_000, 65_536, False, "off high max"),
    _Family(r"deepseek-(flash|v4[-p]1-flash)", 1_000_000, 65_536, True, "off low high max"),
    _Family(r"grok-4-3\b", 1_000_000, 30_000, True, f"off {_LOW_TO_HIGH} xhigh"),
    _Family(r"grok-4-[5-9]\b", 500_000, 65_536, True, f"{_LOW_TO_HIGH} xhigh"),
    _Family(r"kimi-k3", 1_048_576, 65_536, True, "low high max", _KIMI),
    _Family(r"kimi-k2[-p][5-9]\b", 262_144, 32_768, True, "", _KIMI),
    _Family(r"glm-5[-p](3-flash|4)", 1_000_000, 65_536, True, "low high max"),
    _Family(r"glm-5[-p]3", 1_000_000, 65_536, False, "low high max"),
    _Family(r"minimax-m(3[-p]1|4)", 1_000_000, 65_536, True, _LOW_TO_MAX),
    _Family(r"minimax-m3", 512_000, 65_536, True, f"off {_LOW_TO_HIGH}", {"thinksOnBudget": True}),
    _Family(r"minimax-m2", 204_800, 65_536, False, f"off {_LOW_TO_HIGH}", {"thinksOnBudget": True}),
    _Family(r"qwen-?3-8-27b", 131_072, 16_384, True, f"off {_LOW_TO_HIGH}"),
    _Family(r"mistral-large-(4|latest)", 1_048_576, 65_536, True, _LOW_TO_HIGH, _MISTRAL),
    _Family(r"mistral-5-", 1_048_576, 65_536, True, "low high max", _MISTRAL),
    _Family(r"(mi|magi)stral-(medium|small)-(latest|26)", 262_144, 32_768, True, "off high",
            _MISTRAL),
    _Family(r"(mi|mini|dev|code)stral", 128_000, 8192, False, "", _MISTRAL),
    _Family(r"llama-?v?3[-p][13]\b", 131_072, 8192, False, ""),
)
# fmt: on


@cache
def family_facts(model: str) -> Json:
    """Return the fields of `Model` that follow from a model's id, or none if it is unfamiliar."""
    name = model.lower().replace(".", "-")
    family = next((each for each in _FAMILIES if re.search(each.pattern, name)), None)
    if family is None:
        return {}
    return {
        "context_window": family.window,
        "max_tokens": family.max_tokens,
        "images": family.images,
        "efforts": None if family.efforts is None else dict.fromkeys(family.efforts.split()),
        "compat": family.compat,
    }
