"""Gets short-lived tokens by running the `apiKeyCommand` of the user's settings."""

import os
import signal
import subprocess
from contextlib import suppress

import trio

from dsh_core.wording import printable
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.launch import Launch
from dsh_hookspecs.models import Provider

_LIFETIME_SECONDS = 300
_TIMEOUT_SECONDS = 60
_MAX_BYTES = 64 * 1024


class CommandTokens:
    def __init__(self, launch: Launch) -> None:
        self._launch, self._lock = launch, trio.Lock()
        self._tokens: dict[str, tuple[float, str]] = {}

    async def get(self, provider: Provider) -> str:
        """Return a recent token. Requests that run side by side share one run of the command."""
        command = str(provider.api_key_command)
        async with self._lock:
            expiry, token = self._tokens.get(command, (0, ""))
            if not token or trio.current_time() >= expiry:
                token = await self._run(command, f"the apiKeyCommand of {provider.id}")
                self._tokens[command] = trio.current_time() + _LIFETIME_SECONDS, token
            return token

    def forget(self, provider: Provider) -> None:
        self._tokens.pop(str(provider.api_key_command), None)

    async def _run(self, command: str, name: str) -> str:
        # It runs outside the sandbox, so never in the workspace, whose files the model can write.
        process = await trio.lowlevel.open_process(
            command,
            shell=True,
            cwd=self._launch.home if self._launch.home.is_dir() else "/",
            env=self._launch.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        output, errors = bytearray(), bytearray()
        try:
            with trio.move_on_after(_TIMEOUT_SECONDS):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_collect, process.stdout, output)
                    nursery.start_soon(_collect, process.stderr, errors)
                await process.wait()
        finally:
            if (code := process.returncode) is None:
                with suppress(ProcessLookupError), trio.CancelScope(shield=True):
                    os.killpg(process.pid, signal.SIGKILL)
                    await process.wait()
        token = output.decode(errors="replace").strip()
        if code is None:
            problem = f"did not end within {_TIMEOUT_SECONDS} s"
        elif code:
            said = printable(errors.decode(errors="replace")).strip()[-500:].rstrip(".")
            problem = f"ended with exit code {code}{': ' * bool(said)}{said}"
        elif token and token.isascii() and token.isprintable() and len(output) < _MAX_BYTES:
            return token
        else:
            problem = "must print the token on one line, and nothing else"
        raise ModelError(f"{name} {problem}. Try it in a terminal.", "MISSING_CREDENTIAL")


async def _collect(stream: trio.abc.ReceiveStream | None, into: bytearray) -> None:
    assert stream is not None
    async with stream:
        while len(into) < _MAX_BYTES and (data := await stream.receive_some()):
            into += data
