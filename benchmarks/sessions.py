"""What long sessions, many sessions and large folders add to a command.

python benchmarks/sessions.py [resume] [query] [checkpoint]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import trio

from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.messages import CallBlock, Message, ResultBlock, TextBlock
from dsh_hookspecs.sessions import Session
from dsh_plugins.testing import Harness, call, say

OUTPUT = "".join(f"src/module_{n}.py:{n * 7}: def handler_{n}(request):\n" for n in range(8))


def best(action: Callable[[], object], runs: int = 3) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return min(once() for _ in range(runs))


def command(dsh: Harness, *arguments: str) -> None:
    done = dsh.run(*arguments)
    assert done.returncode == 0, done.stderr


def write_turn(session: Session, task: str, steps: int) -> None:
    session.append("turn/start", {"turn": session.turn + 1})
    session.append_message(Message.user(task))
    for step in range(1, steps + 1):
        place = {"turn": session.turn, "step": step}
        block = CallBlock(f"call_{step}", "bash", f'{{"command": "grep -rn handler_{step}"}}')
        session.append("step/start", place)
        session.append("assistant/chunk", {"deltas": [("call", block.arguments)]})
        session.append_message(Message("assistant", (TextBlock("Next."), block), "model"))
        session.append(
            "tool/call", place | {"callId": block.id, "name": "bash", "arguments": block.arguments}
        )
        session.append_message(Message("tool", (ResultBlock(block.id, OUTPUT),), "bash"))
        session.end_step()
    session.end_turn(TurnEnd("completed"))


def resume(dsh: Harness) -> None:
    async def write(id: str, pruned: int) -> None:
        async with dsh.boot() as ctx:
            session = ctx.sessions.create(str(dsh.workspace), id=id)
            write_turn(session, "Work.", 10_000)
            for old in [m for m in session.history if m.role == "tool"][:pruned]:
                short = Message("tool", (ResultBlock(old.content[0].call_id, "cut"),), "bash")
                session.append_message(short, replaces=[old.id, old.id])

    dsh.patch("- {id: llm-deepseek, merge: {contextWindow: 100000000}}")
    dsh.model.answer = lambda request: say("done")  # or its check of the history would be timed
    fresh = best(lambda: command(dsh, "headless", "Hi"))
    for pruned in (0, 5000):
        trio.run(write, id := f"long-{pruned}", pruned)
        took = best(lambda id=id: command(dsh, "headless", "--session-id", id, "Hi"))
        print(f"resume, 10,000 steps, {pruned:,} replaced: {took - fresh:+.3f} s over {fresh:.3f}")


def query(dsh: Harness) -> None:
    async def write(numbers: range) -> None:
        async with dsh.boot() as ctx:
            for number in numbers:
                session = ctx.sessions.create(str(dsh.workspace))
                write_turn(session, f"Fix ticket{number}, 修复登录问题", 3)
                session.close()

    trio.run(write, range(1))
    fresh = best(lambda: command(dsh, "session", "list"))
    trio.run(write, range(1, 10_000))
    indexing = best(lambda: command(dsh, "session", "search", "ticket0"), 1)
    print(f"first search, which indexes 10,000 sessions: {indexing:.1f} s")
    for words in ("list", "search ticket4711", "search handler", "search 登录"):
        took = best(lambda words=words: command(dsh, "session", *words.split()))
        print(f"{words}, 10,000 sessions: {took - fresh:+.3f} s over {fresh:.3f}")


def checkpoint(dsh: Harness) -> None:
    def turn() -> tuple[float, float]:
        """From the call to its result, and from the last reply to the end of the run."""
        dsh.script(call("bash", command="date +%N >> 0/0.py"), say("done"))
        command(dsh, "headless", "Work")
        ended = time.perf_counter()
        first, last = dsh.requests[-2:]
        return last.received - first.replied, ended - last.replied

    def fastest() -> list[float]:
        return [min(times) for times in zip(*(turn() for _ in range(3)), strict=True)]

    dsh.file(".gitignore", "*.log\nbuild/\n")
    for files in (200, 50_000):
        for number in range(files):
            dsh.file(f"{number // 25}/{number}.py", OUTPUT * 4)
        dsh.patch("- {id: checkpoints, disabled: true}")
        without = fastest()
        dsh.patches.clear()
        first, later = turn(), fastest()
        print(
            f"checkpoint, {files:,} files: the first {first[0] - without[0]:+.3f} s, later ones"
            f" {later[0] - without[0]:+.3f} s, and {later[1] - without[1]:+.3f} s as a turn ends"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("resume", "query", "checkpoint"):
        with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as harness:
            globals()[name](harness)
