"""Settings for requests outside the conversation, such as for a title or a summary."""

from dsh_hookspecs.models import Llm, ModelConfig

_THINKING_TOKENS = 16_384


def side_config(llm: Llm, config: ModelConfig, effort: str, answer_tokens: int) -> ModelConfig:
    """Return a config with this effort and with room for an answer, since reasoning counts too.

    A model whose efforts are unknown gets one only if the conversation has one as well.
    """
    model = llm.route(config).model
    chosen = model.nearest_effort(effort)
    if model.efforts is None:
        chosen = config.reasoning_effort and ("off" if config.reasoning_effort == "off" else "low")
    may_think = chosen != "off" and model.efforts != {}
    room = min(_THINKING_TOKENS, model.context_window // 8) if may_think else 0
    return config._replace(reasoning_effort=chosen, max_tokens=answer_tokens + room)
