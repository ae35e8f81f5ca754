"""Reads files of instructions, with those that they import."""

import posixpath
import re
from pathlib import Path

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.execution import Fs, Policy
from dsh_plugins.context.read_rules import AGAINST_THE_RULES, is_restricted
from dsh_plugins.kit import Agent, ToolError
from dsh_plugins.kit.notices import notice_once

MAX_HOPS, MAX_IMPORTS = 5, 100
_CODE = r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`"
_IMPORT = r"(?<!\S)@((?:\\ |\S)+)"
_NOT_FOR_THE_MODEL = (
    r"(?ms)\A---[ \t]*\n(?=[\w-]+:).*?^---[ \t]*$"
    r"|(?P<code>^[ \t]*(?P<fence>```|~~~).*?(?:^[ \t]*(?P=fence)|\Z))"
    r"|^<!--(?:(?!-->|<!--).)*+-->[ \t]*$\n?"
)
"""Front matter, and comments on lines of their own, except in a block of code."""
_PROSE = (".md", ".mdx", ".mdc", ".markdown", ".txt")
"""No other file is imported, since a repository could otherwise send `.env` to the model."""
_LINK_TARGETS = (*_PROSE, "rules")
"""A project's file of instructions may also link to that of an editor, such as `.cursorrules`."""


class Reader:
    """Reads instructions whose imports must stay in `project`, which is None for the user's own."""

    def __init__(
        self, agent: Agent, fs: Fs, policy: Policy, project: str | None, max_bytes: int
    ) -> None:
        self._agent, self._fs, self._policy = agent, fs, policy
        self._project, self._max_bytes = project, max_bytes
        self._texts: dict[str, str] = {}
        self._imports_left = MAX_IMPORTS

    async def read(self, paths: list[str]) -> dict[str, str]:
        """Return the text of each file by its path, followed by the files that it imports."""
        for path in paths:
            if cause := await self._objection_to_link(path):
                notice_once(self._agent, f"{path} is not used: {cause}.")
            else:
                await self._add(path, MAX_HOPS)
        return self._texts

    async def _objection_to_link(self, path: str) -> str | None:
        """Say why a link must not be followed. A file that is not a link is always read."""
        if (real := await self._fs.resolve(path, "/")) == path:
            return None
        is_renamed = posixpath.basename(real) != posixpath.basename(path)
        if is_renamed and self._project and not real.lower().endswith(_LINK_TARGETS):
            return "it links to a file that is not Markdown"
        if is_secret_file(real):
            return "it links to a file that may hold secrets"
        return AGAINST_THE_RULES if await is_restricted(self._agent, real) else None

    async def _add(self, path: str, hops: int) -> None:
        if path in self._texts:
            return
        try:
            text = self._texts[path] = self._decoded(await self._bytes(path))
        except (ToolError, OSError) as error:
            notice_once(self._agent, f"{path} is not used: {error}")
            return
        for name in _imports(text):
            if not (hops and self._imports_left):
                limits = f"imports go {MAX_HOPS} deep, and to {MAX_IMPORTS} files for a folder"
                notice_once(self._agent, f"{path}: some of its imports are not used: {limits}.")
                return
            self._imports_left -= 1
            if imported := await self._locate(name, path):
                await self._add(imported, hops - 1)

    async def _locate(self, name: str, importer: str) -> str | None:
        path = await self._fs.resolve(name, posixpath.dirname(importer))
        if self._project and not Path(path).is_relative_to(self._project):
            cause = "it leaves the project"
        elif not path.lower().endswith(_PROSE):
            cause = "it links to a file that is not Markdown"
        elif is_secret_file(path):
            cause = "it may hold secrets"
        elif await is_restricted(self._agent, path, await self._as_written(name, importer)):
            cause = AGAINST_THE_RULES
        else:
            return path
        notice_once(self._agent, f"{importer}: @{name} is not used: {cause}.")
        return None

    async def _as_written(self, name: str, importer: str) -> str:
        """Make an imported path absolute without following its links."""
        folder = posixpath.dirname(importer)
        if name.startswith("~/"):
            folder, name = await self._fs.resolve("~", folder), name[2:]
        return posixpath.normpath(posixpath.join(folder, name))

    async def _bytes(self, path: str) -> bytes:
        """Read through `fs`, which guards secrets. Only dsh's own home is read directly."""
        home, local = self._agent.ctx.launch.home, Path(path)
        if not self._project and (local.is_relative_to(home) or home.resolve() in local.parents):
            if not local.is_file():
                return b""
            with local.open("rb") as own:
                return own.read(self._max_bytes + 1)
        policy = self._policy if self._project else await self._policy_for_own_file(path)
        if await self._fs.stat(path, policy) is None:
            return b""
        async with self._fs.open(path, policy) as file:
            return await file.read(self._max_bytes + 1)

    async def _policy_for_own_file(self, path: str) -> Policy:
        """Allow reading a file that the user's own instructions name, unless it is a secret."""
        policy = self._policy
        real, *secrets = [
            await self._fs.resolve(each, policy.workspace) for each in (path, *policy.secrets)
        ]
        is_secret = any(Path(real).is_relative_to(secret) for secret in secrets)
        return policy if is_secret else policy._replace(readable=(*policy.readable, real))

    def _decoded(self, data: bytes) -> str:
        if b"\0" in data:
            raise ToolError("it is not UTF-8 text. Save it as UTF-8.", "FS_NOT_TEXT")
        text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
        text = re.sub(_NOT_FOR_THE_MODEL, lambda match: match["code"] or "", text)
        return text if len(data) > self._max_bytes else text.strip()


def _imports(text: str) -> list[str]:
    if "@" not in text:
        return []
    words = re.findall(_IMPORT, re.sub(_CODE, " ", text))
    names = (word.partition("#")[0].rstrip(".,;:!?)").replace("\\ ", " ") for word in words)
    return [name for name in dict.fromkeys(names) if name.lower().endswith(_PROSE)]
