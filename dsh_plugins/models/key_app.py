"""`dsh key`: store, remove and list keys. No value is ever shown, or taken from an argument."""

import os
import sys
import termios
from argparse import ArgumentParser, Namespace

import trio

from dsh_core.wording import nearest
from dsh_hookspecs.models import Credentials, Llm
from dsh_plugins.kit import ConfigError, Context, Service, hookimpl, inject, plugin
from dsh_plugins.kit.tables import table

_USAGE = "dsh key [list | set NAME | remove NAME]"
_MAX_KEY_BYTES = 16 * 1024


@plugin
class KeyApp(Service):
    name = "app"
    ctx: Context = inject()
    llm: Llm = inject()
    credentials: Credentials = inject()

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        parser.usage = _USAGE
        help = "NAME is a provider, or a name such as DEEPSEEK_API_KEY; set asks for the key"
        parser.add_argument("words", nargs="*", metavar="list | set NAME | remove NAME", help=help)

    async def main(self, args: Namespace) -> int:
        match args.words:
            case [] | ["list"]:
                self._list()
            case ["set", name]:
                await self._set(self._key_name(name))
            case ["remove", name]:
                self._remove(self._key_name(name))
            case ["set", _, *_]:
                raise ConfigError("do not pass the key, since `ps` shows arguments. dsh will ask.")
            case _:
                raise ConfigError(f"usage: {_USAGE}")
        return 0

    def _key_name(self, word: str) -> str:
        providers = self.llm.providers()
        if provider := providers.get(word) or providers.get(word.lower()):
            if not provider.api_key_env:
                raise ConfigError(
                    f"{provider.id} uses no key. Give it an apiKeyEnv in settings.yaml."
                )
            word = provider.api_key_env
        self.credentials.source(word)  # refuses a key that is given in place of a name
        known = {provider.api_key_env for provider in providers.values()}
        if word not in known and word != word.upper():
            raise ConfigError(f"there is no provider {word!r}.{nearest(word, providers)}")
        return word

    def _list(self) -> None:
        keyed = [provider for provider in self.llm.providers().values() if provider.api_key_env]
        names = dict.fromkeys([*(str(p.api_key_env) for p in keyed), *self.credentials.stored()])
        rows = [(name, self.credentials.source(name) or "not set") for name in names]
        print(table(("NAME", "FROM"), *rows))

    async def _set(self, name: str) -> None:
        prompt = f"Paste {name} (it is not shown): "
        data = await (_ask(prompt) if os.isatty(0) else _read(until_newline=False))
        self.credentials.store(name, data.decode("utf-8-sig", errors="replace"))
        print(f"Stored {name}.")
        if self.credentials.source(name) == "environment":
            self.ctx.notice(f"{name} is also set in the environment, which wins. Unset it there.")

    def _remove(self, name: str) -> None:
        if name not in self.credentials.stored():
            raise ConfigError(f"{name} is not stored. `dsh key list` shows where keys come from.")
        self.credentials.store(name, None)
        print(f"Removed {name}.")


async def _ask(prompt: str) -> bytes:
    """Read a line without echo. Unlike `getpass`, this can be cancelled."""
    before, silent = termios.tcgetattr(0), termios.tcgetattr(0)
    silent[3] &= ~termios.ECHO
    termios.tcsetattr(0, termios.TCSADRAIN, silent)
    try:
        print(prompt, end="", file=sys.stderr, flush=True)
        return await _read(until_newline=True)
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
        print(file=sys.stderr)


async def _read(*, until_newline: bool) -> bytes:
    data = b""
    while part := await trio.to_thread.run_sync(os.read, 0, 4096, abandon_on_cancel=True):
        data += part
        if len(data) > _MAX_KEY_BYTES:
            raise ConfigError(f"the input is over {_MAX_KEY_BYTES:,} bytes, too long for a key.")
        if until_newline and data.endswith(b"\n"):
            break
    return data
