"""Azure OpenAI and Foundry. A model's id is the name of its deployment."""

import logging
import re
from collections.abc import Callable
from functools import cached_property

from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.models import OnDeltas, Reply, Request, Route
from dsh_plugins.models.clouds.base import Cloud
from dsh_plugins.models.protocols.chat_completions import ChatCompletions
from dsh_plugins.models.protocols.messages import Messages
from dsh_plugins.models.protocols.responses import Responses
from dsh_plugins.models.protocols.wire import Wire
from dsh_plugins.models.transport import Transport

_SCOPE = "https://cognitiveservices.azure.com/.default"


class Azure(Cloud):
    extra = "azure"
    advice = "Run `az login`, or set AZURE_OPENAI_API_KEY."

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self._claude, self._gpt = Messages(transport), Responses(transport)
        self._others = ChatCompletions(transport)

    def wire(self, model: str) -> Wire:
        if "claude" in model.lower():
            return self._claude
        return self._gpt if re.match(r"gpt-(?!oss)|o\d", model.lower()) else self._others

    async def stream(
        self, request: Request, route: Route, key: str | None, on_deltas: OnDeltas
    ) -> Reply:
        provider = route.provider
        # The portal shows addresses with a path, such as that of one deployment.
        resource = re.split(r"/(?:openai|anthropic|api/projects)\b(?!\.)|\?", provider.base_url)[0]
        if not resource:
            problem = "Azure needs an address. Set AZURE_OPENAI_ENDPOINT to that of your resource."
            raise ModelError(problem, "MISSING_CREDENTIAL")
        is_claude = self.wire(route.model.id) is self._claude
        if is_claude:
            resource = resource.replace(".openai.azure.com", ".services.ai.azure.com")
        token = None if key else await self.signed_in(lambda: self._token_provider())
        headers = {"authorization": f"Bearer {token}"} if token else {}
        is_api_key = not (provider.api_key_command or is_claude)
        compat = {"keyHeader": "api-key"} if is_api_key else {}
        provider = provider._replace(
            base_url=resource.rstrip("/") + ("/anthropic" if is_claude else "/openai/v1"),
            headers={**provider.headers, **headers},
            compat={**compat, "bearerToken": bool(provider.api_key_command), **provider.compat},
        )
        return await super().stream(request, route._replace(provider=provider), key, on_deltas)

    @cached_property
    def _token_provider(self) -> Callable[[], str]:
        """Return a function that gives a token, which the library renews before it expires."""
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        logging.getLogger("azure").addHandler(logging.NullHandler())  # it logs what it raises
        provider: Callable[[], str] = get_bearer_token_provider(DefaultAzureCredential(), _SCOPE)
        return provider
