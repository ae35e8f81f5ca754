"""What the clouds share: each serves several protocols, and signs in through its own library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import trio

from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.models import OnDeltas, Provider, Reply, Request, Route
from dsh_plugins.kit.extras import install_advice
from dsh_plugins.models.protocols.wire import Wire
from dsh_plugins.models.transport import Transport

T = TypeVar("T")
_SIGN_IN_SECONDS = 120


class Cloud(ABC):
    extra: str
    """The extra of dsh that installs the vendor's library."""
    advice: str
    """How to sign in."""

    def __init__(self, transport: Transport) -> None:
        self._env, self._lock = transport.ctx.launch.env, trio.Lock()

    @abstractmethod
    def wire(self, model: str) -> Wire:
        """Return the protocol that this cloud serves a model over."""

    async def stream(
        self, request: Request, route: Route, key: str | None, on_deltas: OnDeltas
    ) -> Reply:
        try:
            return await self.wire(route.model.id).stream(request, route, key, on_deltas)
        except ModelError as error:
            if error.code == "AUTH" and not key:
                advice = f"Check that this account may use the model. {self.advice}"
                error.args = (str(error).replace("Check the API key.", advice),)
            raise

    async def offered(self, provider: Provider, key: str | None) -> list[str]:
        return [model.id for model in provider.models]

    def setting(self, *names: str) -> str:
        """Return the value of the first of these variables that is set."""
        return next(filter(None, (self._env.get(name, "").strip() for name in names)), "")

    @contextmanager
    def importing(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            problem = f"this provider needs the package {error.name}. {install_advice(self.extra)}"
            raise ModelError(problem, "MISSING_CREDENTIAL") from error

    async def signed_in(self, blocking: Callable[[], T]) -> T:
        """Call the vendor's library in a thread, since it blocks on files and on the network."""
        try:
            with self.importing(), trio.fail_after(_SIGN_IN_SECONDS):
                async with self._lock:
                    return await trio.to_thread.run_sync(blocking, abandon_on_cancel=True)
        except ModelError:
            raise
        except Exception as error:  # each library has a tree of errors of its own
            reason = " ".join(str(error).split())[:600].rstrip(".") or type(error).__name__
            problem = f"signing in failed: {reason}. {self.advice}"
            raise ModelError(problem, "MISSING_CREDENTIAL") from error
