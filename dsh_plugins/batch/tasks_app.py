"""`dsh tasks [REVISIONS] --test COMMAND --out FILE`: makes a benchmark from a git history."""

import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from dsh_core.files import read_bytes, replace_file
from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json
from dsh_plugins.batch.job import Host, Job, Plugins
from dsh_plugins.batch.mining.history import ChangedTests, Commit, History, LeftOut
from dsh_plugins.batch.mining.validation import FAILS_ANYWAY, validate
from dsh_plugins.batch.progress import progress_bar
from dsh_plugins.batch.tasks import MAX_BYTES, Repository, decoded, read_tasks
from dsh_plugins.kit import ConfigError, Context, json
from dsh_plugins.kit.flags import count, hide_agent_flags
from dsh_plugins.kit.git import find_repository

inject = ("loader", "scratch")
provides = ("app",)
DEFAULT_LIMIT = 50
_SANDBOX_FLAGS = ("permission", "readable", "writable", "no_network")


def apply(ctx: Context) -> None:
    ctx.on("cli/options", _add_flags, trylast=True)
    ctx.provide("app", TasksApp(ctx))


def _add_flags(parser: ArgumentParser) -> None:
    hide_agent_flags(parser)
    add = parser.add_argument
    help = "the commits to look at, as git log takes them (default: HEAD)"
    add("revisions", metavar="REVISIONS", nargs="*", help=help)
    help = "runs a commit's tests, whose paths replace {files}, as in 'pytest -q {files}'"
    add("--test", metavar="COMMAND", required=True, help=help)
    help = "the task file; if it exists, new tasks are added to it"
    add("--out", metavar="FILE", type=Path, required=True, help=help)
    help = "installs dependencies in each copy (default: use those installed in the repository)"
    add("--setup", metavar="COMMAND", help=help)
    help = "the paths of test files, such as 'checks/*.sh'; may be repeated (default: usual names)"
    add("--test-files", metavar="PATTERN", action="append", default=[], help=help)
    help = "how long the tests may take each time (default: 600)"
    add("--test-timeout", metavar="SECONDS", type=count, help=help)
    help = f"stop once the file has this many tasks (default: {DEFAULT_LIMIT})"
    add("--limit", metavar="N", type=count, default=DEFAULT_LIMIT, help=help)
    help = "how many commits are checked at once (default: 1)"
    add("-j", "--jobs", metavar="N", type=count, default=1, help=help)


class TasksApp:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def main(self, args: Namespace) -> int:
        launch = self._ctx.launch
        for name in ("test", "setup"):
            if (command := getattr(args, name)) is not None and not command.strip():
                raise ConfigError(f"--{name} is empty. Give a shell command.")
        if (repository := find_repository(str(launch.cwd))) is None:
            raise ConfigError(f"{launch.cwd} is not in a git repository. Start in one.")
        history = History(repository.top, launch.env)
        commits = await history.commits(args.revisions or ["HEAD"])
        miner = _Miner(self._ctx, args, history)
        waiting = iter(commits)
        try:
            with progress_bar(len(commits)) as show:
                async with open_nursery() as nursery:
                    for _ in range(min(args.jobs, len(commits))):
                        nursery.start_soon(miner.take_from, waiting, show)
        finally:
            print(miner.summary(len(commits)), flush=True)
        return 0 if miner.ids else 1


class _Miner:
    """Turns commits into tasks, and adds each to the file as soon as it has been checked."""

    def __init__(self, ctx: Context, args: Namespace, history: History) -> None:
        self._ctx, self._args, self._history = ctx, args, history
        self._out = (ctx.launch.cwd / args.out).resolve()
        self._host = Host(ctx.launch, ctx.notice, Path(ctx.scratch.output), ctx.loader.installed)
        self._left_out, self._seen = Counter[str](), 0
        tasks = read_tasks(self._out, history.top) if self._text() else []
        self.ids = {task.id for task in tasks}
        self._append(b"")  # a file that cannot be written must show before any test is run

    async def take_from(self, waiting: Iterator[Commit], show: Callable[[int, str], None]) -> None:
        for commit in waiting:
            if len(self.ids) >= self._args.limit:
                return
            show(self._seen, f"{len(self.ids)} kept, checking {commit.short_id}")
            try:
                if commit.short_id not in self.ids:
                    await self._add(commit)
            except LeftOut as left_out:
                self._left_out[left_out.reason] += 1
                self._tell(commit, f"left out: {left_out.reason}", left_out.detail)
            self._seen += 1

    def summary(self, total: int) -> str:
        kept = len(self.ids)
        lines = [f"Looked at {self._seen} of {total} commits. Tasks in {self._out}: {kept}"]
        lines += [f"  {n} left out: {reason}" for reason, n in self._left_out.most_common()]
        if self._left_out[FAILS_ANYWAY] > kept and not self._args.setup:
            lines.append("If the tests lack packages or generated files, use --setup.")
        if kept >= self._args.limit and self._seen < total:
            lines.append("To go on, run it again with a higher --limit.")
        return "\n".join(lines)

    async def _add(self, commit: Commit) -> None:
        tests = await self._history.changed_tests(commit, self._args.test_files)
        choices = self._choices(commit, tests)
        job = Job(
            commit.message,
            Repository(str(self._history.top), commit.parents[0]),
            Plugins.like(self._ctx),
            {name: getattr(self._args, name, None) for name in _SANDBOX_FLAGS} | choices,
        )
        await validate(job, self._host, await self._history.patch(commit))
        if len(self.ids) < self._args.limit:
            place = os.path.relpath(self._history.top, self._out.parent)
            source = {"git": place, "ref": commit.parents[0]}
            self._append(json.line({"id": commit.short_id, "task": job.text, **source, **choices}))
            self.ids.add(commit.short_id)
            self._tell(commit, "kept")

    def _choices(self, commit: Commit, tests: ChangedTests) -> Json:
        choices = {
            "setup": self._args.setup,
            "tests_ref": commit.id,
            "protect": [*tests.paths, *tests.unchanged],
            "verify": tests.command(self._args.test),
            "verify_attempts": 1,  # the output of a failure would show the agent the tests
            "verify_timeout": self._args.test_timeout,
        }
        return {name: value for name, value in choices.items() if value is not None}

    def _tell(self, commit: Commit, verdict: str, detail: str = "") -> None:
        subject = commit.message.partition("\n")[0][:60]
        self._ctx.notice(f"{commit.short_id} {verdict} ({subject}){detail}")

    def _text(self) -> str:
        if not self._out.exists():
            return ""
        if not self._out.is_file():
            raise ConfigError(f"{self._out} is not a regular file. Name one with --out.")
        return decoded(read_bytes(self._out, MAX_BYTES), self._out).strip()

    def _append(self, line: bytes) -> None:
        """Replace the whole file, so that a kill never leaves half a line in it."""
        try:
            self._out.parent.mkdir(parents=True, exist_ok=True)
            if line or not self._out.exists():
                text = self._text()
                replace_file(self._out, (f"{text}\n" if text else "").encode() + line)
        except OSError as error:
            raise ConfigError(f"{self._out} cannot be written: {error.strerror}.") from error
