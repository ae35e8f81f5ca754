"""Google's Vertex AI. Claude is served in its own protocol, and other models in OpenAI's."""

from functools import cached_property
from typing import Any
from urllib.parse import quote

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.models import Request, Route
from dsh_plugins.models.clouds.base import Cloud
from dsh_plugins.models.protocols.chat_chunks import ChunkReader
from dsh_plugins.models.protocols.chat_completions import ChatCompletions
from dsh_plugins.models.protocols.messages import Messages
from dsh_plugins.models.protocols.wire import Target, Wire
from dsh_plugins.models.transport import Transport

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class Vertex(Cloud):
    extra = "vertex"
    advice = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self._claude, self._others = (
            _Claude(transport, self._target),
            _Chat(transport, self._target),
        )

    def wire(self, model: str) -> Wire:
        return self._claude if model.startswith("claude") else self._others

    async def _target(self, route: Route, key: str | None, body: bytes) -> Target:
        provider, id = route.provider, route.model.id
        path = "/endpoints/openapi/chat/completions"
        if self.wire(id) is self._claude:
            path = f"/publishers/anthropic/models/{quote(id, safe='@')}:streamRawPredict"
        project = self.setting("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
        headers = {"authorization": f"Bearer {key}"}
        if not key:
            headers, own_project = await self.signed_in(self._sign_in)
            project = project or own_project
        location = self.setting("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
        host = _HOSTS.get(location, f"{location}-aiplatform.googleapis.com")
        base = provider.base_url.rstrip("/") or f"https://{host}/v1"
        if "/projects/" not in base:
            if not project:
                problem = "Vertex AI needs a project. Set GOOGLE_CLOUD_PROJECT."
                raise ModelError(problem, "MISSING_CREDENTIAL")
            base += f"/projects/{quote(project, safe=':')}/locations/{quote(location, safe='')}"
        return base + path, {**provider.headers, **headers}

    @cached_property
    def _account(self) -> tuple[Any, str | None]:
        from google.auth import default

        credentials, project = default(scopes=[_SCOPE])
        return credentials, project or credentials.quota_project_id

    def _sign_in(self) -> tuple[dict[str, str], str]:
        from google.auth.transport import requests

        credentials, project = self._account
        if not credentials.valid:
            credentials.refresh(requests.Request())
        headers: dict[str, str] = {}
        credentials.apply(headers)
        return headers, project or ""


class _Chat(ChatCompletions):
    def prepare(self, request: Request, route: Route) -> tuple[bytes, ChunkReader]:
        id, compat = route.model.id, route.model.compat
        model = route.model._replace(
            id=id if "/" in id else f"google/{id}",
            compat={"thoughtSignatures": "gemini" in id, **compat},
        )
        return super().prepare(request, route._replace(model=model))


class _Claude(Messages):
    def opening(self, request: Request, route: Route) -> Json:
        return {"anthropic_version": "vertex-2023-10-16", "stream": True}
