"""Keeps API keys out of text that is stored or passed on."""

from dsh_core import Context
from dsh_hookspecs.models import Credentials


def redacted(ctx: Context, text: str) -> str:
    """Return the text with every key that the `credentials` service knows taken out."""
    credentials = ctx.get(Credentials)
    return credentials.redact(text) if credentials else text
