"""Amazon Bedrock. Claude is invoked in its own protocol, and other models in OpenAI's."""

import base64
from functools import cached_property
from typing import Any
from urllib.parse import quote

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.models import Provider, Request, Route
from dsh_plugins.kit import json
from dsh_plugins.models import failures
from dsh_plugins.models.clouds.base import Cloud
from dsh_plugins.models.protocols.chat_completions import ChatCompletions
from dsh_plugins.models.protocols.messages import EventReader, Messages
from dsh_plugins.models.protocols.wire import Target, Wire
from dsh_plugins.models.transport import Transport


class Bedrock(Cloud):
    extra = "bedrock"
    advice = "Run `aws sso login`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK."

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self._claude = _Claude(transport, self._claude_target)
        self._others = ChatCompletions(transport, self._chat_target)

    def wire(self, model: str) -> Wire:
        # The ARN of an inference profile does not name its model, which is most often Claude.
        return self._claude if "claude" in model or "inference-profile/" in model else self._others

    async def _claude_target(self, route: Route, key: str | None, body: bytes) -> Target:
        with self.importing():  # a key replaces the signature, but not the reader of frames
            _Frames()
        path = f"/model/{quote(route.model.id, safe=':')}/invoke-with-response-stream"
        url, headers = await self._target(route.provider, path, key, body)
        return url, headers | {"accept": "application/json"}

    async def _chat_target(self, route: Route, key: str | None, body: bytes) -> Target:
        return await self._target(route.provider, "/openai/v1/chat/completions", key, body)

    async def _target(self, provider: Provider, path: str, key: str | None, body: bytes) -> Target:
        region = self.setting("AWS_REGION", "AWS_DEFAULT_REGION")
        if not region and not (key and provider.base_url):
            region = await self.signed_in(lambda: self._session.get_config_variable("region"))
            if not region:
                problem = "Bedrock needs a region. Set AWS_REGION, such as to us-east-1."
                raise ModelError(problem, "MISSING_CREDENTIAL")
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        base = provider.base_url.rstrip("/") or f"https://bedrock-runtime.{region}.{domain}"
        url, headers = base + path, dict(provider.headers)
        if key:
            return url, headers | {"authorization": f"Bearer {key}"}
        return url, headers | await self.signed_in(lambda: self._signature(url, region, body))

    @cached_property
    def _session(self) -> Any:
        from botocore.session import Session

        return Session()

    def _signature(self, url: str, region: str, body: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import NoCredentialsError

        if (credentials := self._session.get_credentials()) is None:
            raise NoCredentialsError
        request = AWSRequest("POST", url, data=body)
        SigV4Auth(credentials.get_frozen_credentials(), "bedrock", region).add_auth(request)
        return dict(request.headers)


class _Frames:
    """Unpacks Claude's events from the binary frames that AWS streams them in."""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()

    def feed(self, data: bytes) -> list[bytes]:
        from botocore.eventstream import ParserError

        self._buffer.add_data(data)
        try:
            return [_unpacked(frame.headers, frame.payload) for frame in self._buffer]
        except ParserError as error:
            raise ValueError(str(error)) from error

    def end(self) -> list[bytes]:
        return []


def _unpacked(headers: Json, payload: bytes) -> bytes:
    if headers.get(":message-type") == "event":
        return base64.b64decode(json.loads(payload).get("bytes", ""))
    kind = headers.get(":exception-type") or headers.get(":error-code")
    message = headers.get(":error-message") or json.loads(payload).get("message")
    raise failures.from_stream({"type": kind, "message": message})


class _FrameReader(EventReader):
    def framing(self) -> _Frames:
        return _Frames()


class _Claude(Messages):
    reader_class = _FrameReader

    def opening(self, request: Request, route: Route) -> Json:
        return {"anthropic_version": "bedrock-2023-05-31"}
