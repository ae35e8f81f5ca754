#!/usr/bin/env python3
"""Time until the terminal app echoes a key, beside Pi's, also under load and for long replies.

terminal.py ours=.venv/bin/dsh pi=PEERS/node_modules/.bin/pi
"""

import os
import select
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

from dsh_plugins.testing.model_server import Reply, Request, ScriptedModel, call, say
from harnesses import HARNESSES, environment, parse_programs

RUNS = 7
KEYS = 60
PARAGRAPH = "Some **bold** words and `code` in a sentence of a long reply. " * 4 + "\n\n"


def seconds_until(command: list[str], home: Path, url: str, wanted: bytes, keys: bytes) -> float:
    """The keys are typed once the program has turned the terminal's own echo off."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (40, 100))
    env = environment(home, url) | {"TERM": "xterm-256color"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    began, seen = time.perf_counter(), b""
    with subprocess.Popen(command, cwd=home / "tmp", env=env, **streams) as process:
        while wanted not in seen and time.perf_counter() < began + 120:
            if keys and not termios.tcgetattr(theirs)[3] & termios.ECHO:
                keys = keys[os.write(ours, keys) :]
            if select.select([ours], [], [], 0.002)[0]:
                seen = seen[-100:] + os.read(ours, 65536)
        elapsed = time.perf_counter() - began
        process.kill()
    os.close(ours)
    os.close(theirs)
    return elapsed


def key_delays(command: list[str], home: Path, url: str, wanted: bytes) -> list[float]:
    """Type letters once `wanted` has appeared, and return the milliseconds until each is echoed."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (40, 100))
    env = environment(home, url) | {"TERM": "xterm-256color"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def read(until: bytes, seconds: float) -> float:
        began, seen = time.perf_counter(), b""
        while until not in seen and time.perf_counter() < began + seconds:
            if select.select([ours], [], [], 0.001)[0]:
                seen = seen[-100:] + os.read(ours, 65536)
        return 1000 * (time.perf_counter() - began)

    delays = []
    with subprocess.Popen(command, cwd=home / "tmp", env=env, **streams) as process:
        read(wanted, 60)
        for number in range(KEYS):
            read(b"never", 0.05 + number % 7 / 100)
            os.write(ours, letter := chr(0x410 + number).encode())
            delays.append(read(letter, 5))
        process.terminate()
        read(b"never", 1)
    os.close(ours)
    os.close(theirs)
    return sorted(delays)


def typing_under_load(program: str, home: Path) -> None:
    flood = call("bash", command="yes 'a line of a flood'", timeout_ms=600_000)
    step = Reply("Looking. " * 50, [("bash", {"command": "sleep 0.5; date +%N"})], 50, 0.01)
    children = Reply(calls=[("subagent", {"prompt": "Look.", "run_in_background": True})] * 20)

    def team(request: Request) -> Reply:
        if b"Lead them." not in request.body:
            return step
        return say("Started.") if request.tool_results() else children

    loads = {"a command floods": ([flood], b"a flood"), "20 subagents run": (team, b"20 subagents")}
    for load, (script, wanted) in loads.items():
        with ScriptedModel(script) as model:
            delays = key_delays([program, "Lead them."], home, model.url, wanted)
        median, slow = statistics.median(delays), delays[KEYS * 95 // 100]
        print(f"ours: while {load}, a key shows after {median:.0f} ms, 95% within {slow:.0f} ms")


def main() -> None:
    programs = parse_programs(sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        for name, program in programs.items():
            home, url = Path(scratch, name), "http://127.0.0.1:9"
            flags = HARNESSES[name].arguments(home, url, False)[:-1] if name == "pi" else []
            times = [
                seconds_until([program, *flags], home, url, "§".encode(), "§".encode())
                for _ in range(RUNS)
            ]
            print(f"{name}: the prompt takes input after {statistics.median(times):.2f} s")
        typing_under_load(programs["ours"], Path(scratch, "ours"))
        for words in (5_000, 50_000):
            reply = PARAGRAPH * (words // len(PARAGRAPH.split())) + "THE-END"
            with ScriptedModel([say(reply, pieces=words)]) as model:
                command = [programs["ours"], "terminal", "Go."]
                took = seconds_until(command, Path(scratch, "ours"), model.url, b"THE-END", b"")
            print(f"ours: a reply of {words:,} words is drawn after {took:.2f} s")


if __name__ == "__main__":
    main()
