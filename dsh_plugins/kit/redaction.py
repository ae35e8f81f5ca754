"""Keeps keys out of what is stored or passed on."""

from dsh_core import Context
from dsh_hookspecs.models import Credentials


def redacted(ctx: Context, text: str) -> str:
    credentials = ctx.get(Credentials)
    return credentials.redact(text) if credentials else text
