"""Puts the task together from the arguments and from what is piped in."""

import os
import stat
from collections.abc import Callable

import trio

from dsh_plugins.kit import ConfigError

MAX_TASK_BYTES = 16 * 1024 * 1024
SILENT_PIPE_SECONDS = 3


async def read_task(words: list[str], notice: Callable[[str], object]) -> tuple[str, str]:
    """Return the arguments and the piped text. Raises ConfigError if there is no task."""
    if len(words) == 2 and words[0] == "-":
        words = words[::-1]
    # Among several bare words, a dash is only punctuation.
    is_asked_for = words[-1:] == ["-"]
    typed, piped = " ".join(words[:-1] if is_asked_for else words), ""
    source = _kind_of_input()
    is_pipe = source in (stat.S_IFIFO, stat.S_IFSOCK)
    if is_asked_for or source == stat.S_IFREG or (is_pipe and not words):
        piped = await _standard_input()
    elif is_pipe:
        with trio.move_on_after(SILENT_PIPE_SECONDS) as wait:
            await trio.lowlevel.wait_readable(0)
        if wait.cancelled_caught:
            notice(
                f"nothing came on standard input in {SILENT_PIPE_SECONDS} s, so the task starts"
                " without it. To wait for it, add the argument -. To skip it, add </dev/null."
            )
        else:
            piped = await _standard_input()
    if not (typed.strip() or piped.strip()):
        raise ConfigError('there is no task. Try: dsh headless "Make the tests pass"')
    return typed, piped


def _kind_of_input() -> int | None:
    try:
        return stat.S_IFMT(os.fstat(0).st_mode)
    except OSError:
        return None


async def _standard_input() -> str:
    data = bytearray()
    try:
        # Unbuffered, since a thread that waits on a buffer would hang the exit after a signal.
        while part := await trio.to_thread.run_sync(os.read, 0, 1 << 20, abandon_on_cancel=True):
            data += part
            if len(data) > MAX_TASK_BYTES:
                raise ConfigError("the task is over 16 MiB. Save it as a file, and name that.")
    except OSError as error:
        raise ConfigError(f"standard input cannot be read: {error.strerror}.") from error
    if not data:
        return ""
    from dsh_plugins.apps.attachments import text_of

    if (text := text_of(bytes(data))) is None:
        raise ConfigError("standard input is not UTF-8 text. Send an image with --attach.")
    return text
