"""The `llm_transport` service: how the built-in protocols connect, and how long they wait."""

from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.http import Http
from dsh_plugins.kit import Context, Service, inject, plugin


@plugin
class Transport(Service):
    name = "llm_transport"
    ctx: Context = inject()
    http: Http = inject()
    idle_timeout_ms: PositiveInt = 300_000
    """How long a server may send nothing at all."""
    progress_timeout_ms: PositiveInt = 660_000
    """How long it may send only keep-alives. DeepSeek queues a request for up to ten minutes."""
