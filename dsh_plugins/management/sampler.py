"""Looks from another thread at what the event loop is doing."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import FrameType

import trio

from dsh_core.profiles import HARNESS

INTERVAL_SECONDS = 0.1
SAMPLES_THAT_BLOCK = 3


def sampling(
    labels: Mapping[str, str], notice: Callable[[str], None]
) -> Iterator[Callable[[], None]]:
    """Report, once each, the lines in the labelled packages at which the loop is blocked."""
    loop_thread, token = threading.get_ident(), trio.lowlevel.current_trio_token()
    stop, moved = threading.Event(), threading.Event()

    def watch() -> None:
        last, count, told = None, 0, set()
        while not stop.wait(INTERVAL_SECONDS):
            place = _plugin_line(sys._current_frames().get(loop_thread), labels)
            if moved.is_set():  # a quick call that is made often is sampled again and again
                last = None
                moved.clear()
            if place:
                with suppress(trio.RunFinishedError):
                    token.run_sync_soon(moved.set)
            last, count = place, count + 1 if place == last else 1
            if place and count == SAMPLES_THAT_BLOCK and place not in told:
                told.add(place)
                label, line = place
                with suppress(trio.RunFinishedError):
                    token.run_sync_soon(notice, _ADVICE.format(label=label, line=line))

    thread = threading.Thread(target=watch, name="dsh watchdog", daemon=True)
    thread.start()
    yield thread.join
    yield stop.set


_ADVICE = (
    "{label} held up everything else with a blocking call at {line}. Use an async one, such as"
    " `await trio.sleep(...)`, or `await trio.to_thread.run_sync(function)`."
)


def _plugin_line(frame: FrameType | None, labels: Mapping[str, str]) -> tuple[str, str] | None:
    """Return the innermost line of a plugin, unless dsh itself or an import takes the time."""
    found = None
    while frame:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package == "importlib" or frame.f_code.co_name == "<module>":
            return None
        if found is None and package in HARNESS:
            return None
        if found is None and package in labels:
            found = labels[package], f"{frame.f_code.co_filename}:{frame.f_lineno}"
        if module.startswith("trio._core._run") and found:
            break
        frame = frame.f_back
    return found
