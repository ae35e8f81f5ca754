"""Lets an editor ask its user for the key that a model needs."""

import sys

import trio

from dsh_core.stdio import reserve_stdio
from dsh_hookspecs import Json
from dsh_hookspecs.models import Llm, Models, Provider
from dsh_plugins.kit import Context
from dsh_plugins.kit.jsonrpc import RpcError

FLAG = "--sign-in"
_AUTH_REQUIRED = -32000


def auth_required(problem: str, code: str = "MISSING_CREDENTIAL") -> RpcError:
    return RpcError(_AUTH_REQUIRED, f"{code}: {problem}", {"code": code})


class SignIn:
    """Signs in to the provider of the model that sessions start with."""

    def __init__(self, ctx: Context, model: str | None) -> None:
        self._ctx, self._model = ctx, model

    @property
    def _provider(self) -> Provider | None:
        models, llm = self._ctx.get(Models), self._ctx.get(Llm)
        if not (models and llm):
            return None
        config = models.resolve(self._model) if self._model else models.default
        return llm.providers().get(config.provider)

    def methods(self, capabilities: Json) -> list[Json]:
        """List the ways to sign in. Only an editor that can open a terminal is offered that."""
        if (provider := self._provider) is None or not provider.api_key_env:
            return []
        name = f"{provider.display_name or provider.id} API key"
        if isinstance(auth := capabilities.get("auth"), dict) and auth.get("terminal"):
            return [{"id": "key", "name": f"Enter your {name}", "type": "terminal", "args": [FLAG]}]
        description = f"Run `dsh key set {provider.id}` in a terminal first."
        return [{"id": "key", "name": f"Use your stored {name}", "description": description}]

    def check(self) -> None:
        if (provider := self._provider) and not self._ctx.require(Llm).has_key(provider):
            name = provider.api_key_env
            raise auth_required(f"{name} is not set. Store it with `dsh key set {name}`.")

    async def ask_for_key(self) -> int:
        """Run `dsh key set` on the editor's terminal, and return its exit code."""
        if (provider := self._provider) is None or not provider.api_key_env:
            return 0
        argv = [sys.executable, "-P", "-m", "dsh_core", "key", "set", provider.api_key_env]
        terminal_in, terminal_out = reserve_stdio()
        done = await trio.run_process(
            argv, stdin=terminal_in, stdout=terminal_out, check=False, env=self._ctx.launch.env
        )
        return done.returncode
