"""The `credentials` service. Keys are looked up for each request and never enter `os.environ`."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from dsh_hookspecs import Next
from dsh_hookspecs.checks import is_key_name
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.launch import Launch
from dsh_hookspecs.messages import TextBlock
from dsh_hookspecs.models import Provider
from dsh_plugins.kit import (
    ConfigError,
    Context,
    Deny,
    Message,
    Reject,
    Service,
    ToolCall,
    ToolResult,
    hookimpl,
    inject,
    plugin,
)

HIDDEN = "[redacted]"
_WRITTEN_TEXT = ("content", "file_text", "new_string", "new_str")


@plugin
class CredentialStore(Service):
    name = "credentials"
    ctx: Context = inject()

    def apply(self, ctx: Context) -> None:
        self._path = ctx.launch.home / ".credentials.yaml"
        self._files = (self._path, ctx.launch.home / ".env", ctx.launch.cwd / ".env")
        self._read: dict[Path, tuple[object, Mapping[str, object]]] = {}
        self._unusable: dict[Path, str] = {}
        self._resolved: set[str] = set()
        self._has_hidden = False

    def resolve(self, name: str) -> str:
        _check_name(name)
        self._unusable.clear()
        _, value = self._find(name)
        if not value:
            problem = f"{name} is not set. Export it, or store it with `dsh key set {name}`."
            notes = self._unusable.values() or ["`dsh demo` needs no key."]
            raise ModelError(" ".join([problem, *notes]), "MISSING_CREDENTIAL")
        if not _is_sendable(value):
            problem = f"{name} contains a character that is not valid in a key. Copy the key again."
            raise ModelError(problem, "MISSING_CREDENTIAL")
        self._resolved.add(value)
        return value

    def source(self, name: str) -> str | None:
        _check_name(name)
        return self._find(name)[0]

    def stored(self) -> list[str]:
        return list(map(str, self._values(self._path)))

    def store(self, name: str, value: str | None) -> None:
        from dsh_plugins.models import key_files

        _check_name(name)
        if value is not None and not _is_sendable(value := value.strip()):
            raise ConfigError("the key is empty or contains an invalid character. Copy it again.")
        key_files.write_stored(self._path, name, value)

    def redact(self, text: str) -> str:
        return str(_without(text, self._secrets()))

    @hookimpl(tryfirst=True)
    async def tools_post_execute(
        self, result: ToolResult, call_next: Next[ToolResult]
    ) -> ToolResult:
        """Hide keys before other listeners can save a result or show it to someone."""
        shown = {"text": result.text, "value": result.value, "meta": result.meta}
        clean = _without(shown, self._secrets())
        if clean is not shown:
            self._has_hidden = True
            result = result._replace(**clean)
        return await call_next(result=result)

    @hookimpl(tryfirst=True)
    async def agent_pre_step(
        self, call_next: Next[Sequence[Message] | Reject]
    ) -> Sequence[Message] | Reject:
        """Hide keys in what other plugins add, such as a hook's output or an attached file."""
        entering = await call_next()
        return entering if isinstance(entering, Reject) else [*map(self._cleaned, entering)]

    @hookimpl
    async def tools_guard(self, call: ToolCall) -> Deny | None:
        """Refuse to write back a redacted text, which would destroy the key in the file."""
        if not any(HIDDEN in str(call.arguments.get(name)) for name in _WRITTEN_TEXT):
            return None
        earlier = call.agent.session.history if call.agent.resumed else ()
        if self._has_hidden or any(HIDDEN in message.text for message in earlier):
            return Deny(f"{HIDDEN} stands for a key that you cannot see. Edit around that line.")
        return None

    def _cleaned(self, message: Message) -> Message:
        blocks = tuple(
            attrs.evolve(block, text=self.redact(block.text))
            if isinstance(block, TextBlock)
            else block
            for block in message.content
        )
        self._has_hidden |= blocks != message.content
        return attrs.evolve(message, content=blocks)

    def _find(self, name: str) -> tuple[str | None, str]:
        if value := self.ctx.launch.env.get(name, "").strip():
            return "environment", value
        for path in self._files:
            try:
                if value := str(self._values(path).get(name) or "").strip():
                    return str(path), value
            except ConfigError as error:
                if path is self._path:
                    raise
                self._unusable[path] = str(error)  # a project's .env may not be meant for dsh
        return None, ""

    def _values(self, path: Path) -> Mapping[str, object]:
        try:
            status = path.stat()
        except OSError:
            return {}
        version = status.st_ino, status.st_ctime_ns, status.st_size, status.st_mode
        if path not in self._read or self._read[path][0] != version:
            from dsh_plugins.models import key_files

            read = key_files.read_stored if path is self._path else key_files.read_dotenv
            self._read[path] = version, read(path)
        return self._read[path][1]

    def _secrets(self) -> list[str]:
        """List every provider's key from every source, used or not, with the longest first."""
        registered: list[object] = []
        self.ctx.hooks.llm_register(register=registered.append)
        names = {item.api_key_env or "" for item in registered if isinstance(item, Provider)}
        found: set[object] = {*self._resolved, *map(self.ctx.launch.env.get, names)}
        for path in self._files:
            with contextlib.suppress(ConfigError):  # `resolve` reports it, if the file is needed
                values = self._values(path).items()
                found.update(key for name, key in values if path is self._path or name in names)
        keys = (str(value).strip() for value in found if value)
        return sorted(filter(_looks_like_a_key, keys), key=len, reverse=True)


def is_from_project(source: str | None, launch: Launch) -> bool:
    """Say whether a key is from the workspace's `.env`, and so may be a stranger's account."""
    return source == str(launch.cwd / ".env") and launch.cwd != launch.home


def _looks_like_a_key(text: str) -> bool:
    """Rule out the dummy keys of local servers, such as `placeholder`: they are common words."""
    return len(text) >= 20 or (len(text) >= 8 and any(map(str.isdigit, text))) or text[:3] == "sk-"


def _is_sendable(value: str) -> bool:
    return bool(value) and value.isascii() and value.isprintable()


def _check_name(name: str) -> None:
    """Refuse a wrong name without quoting it, since a key may have been given in its place."""
    if not is_key_name(name):
        problem = "give the name of a key, such as MY_API_KEY, and never the key itself."
        raise ConfigError(problem, "MISSING_CREDENTIAL")


def _without(value: Any, secrets: list[str]) -> Any:
    """Redact the secrets in a JSON value. Return the same object if it contains none."""
    if isinstance(value, str):
        for secret in secrets:
            if secret in value:
                value = value.replace(secret, HIDDEN)
    elif isinstance(value, dict | list | tuple):
        items = list(value.values() if isinstance(value, dict) else value)
        clean = [_without(item, secrets) for item in items]
        if any(new is not old for new, old in zip(clean, items, strict=True)):
            return dict(zip(value, clean, strict=True)) if isinstance(value, dict) else clean
    return value
