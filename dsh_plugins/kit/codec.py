"""Encodes request headers and replies for the log, for those who write an agent loop."""

from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message, encode_message, encode_usage
from dsh_hookspecs.models import Header, ModelConfig, Reply, Section, ToolSchema
from dsh_plugins.kit import json

__all__ = ["decode_header", "decode_message", "encode_header", "encode_message", "encode_outcome"]

_CONFIG_KEYS = ("provider", "model", "reasoningEffort", "temperature", "maxTokens")


def encode_header(header: Header, before: Header | None) -> Json:
    """Encode the parts of a header that differ from `before`."""
    data: Json = {}
    if before is None or header.config != before.config:
        pairs = zip(_CONFIG_KEYS, header.config, strict=True)
        data["config"] = {key: value for key, value in pairs if value is not None}
    if before is None or header.sections != before.sections:
        data["sections"] = [section._asdict() for section in header.sections]
    if before is None or header.tools != before.tools:
        data["tools"] = [
            {**t._asdict(), "parameters": json.loads(t.parameters)} for t in header.tools
        ]
    return data


def decode_header(data: Json, before: Header | None) -> Header:
    """Apply logged changes to the header `before`."""
    header = before or Header(ModelConfig("", ""))
    if "config" in data:
        header = header._replace(config=ModelConfig(*map(data["config"].get, _CONFIG_KEYS)))
    if "sections" in data:
        header = header._replace(sections=tuple(Section(**section) for section in data["sections"]))
    if "tools" in data:
        tools = [{**t, "parameters": json.dumps(t["parameters"]).decode()} for t in data["tools"]]
        header = header._replace(tools=tuple(ToolSchema(**tool) for tool in tools))
    return header


def encode_outcome(reply: Reply) -> Json:
    """Encode the finish, usage and cost that are logged beside a reply's message."""
    data: Json = {"finish": reply.finish}
    if reply.usage:
        data["usage"] = encode_usage(reply.usage)
    if reply.cost is not None:
        data["cost"] = reply.cost
    return data
