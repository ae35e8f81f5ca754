"""Random file operations by the agent and the user, then a rewind and its undo."""

import itertools
import os
import random
import re
import shutil
import time

import pytest

from dsh_plugins.kit import tool
from dsh_plugins.testing import call, say
from support import git, picture

FOLDERS = ["", "src/", "src/deep/", "docs/"]
NAMES = ["a", "b", "c.txt", "d"]
MAX_FILE_BYTES = 300


class Files:
    """Every line that is written is unique, and says who wrote it."""

    def __init__(self, root, seed, all_covered):
        self.root, self.choose, self.all_covered = root, random.Random(seed), all_covered
        self.numbers, self.history = itertools.count(), []

    def any_place(self):
        folders = FOLDERS if self.all_covered else [*FOLDERS, "out/"]
        names = NAMES if self.all_covered else [*NAMES, "e.log"]
        return self.root / f"{self.choose.choice(folders)}{self.choose.choice(names)}"

    def existing(self, test):
        paths = [self.root / path for path in sorted(picture(self.root)) if path != ".gitignore"]
        return self.choose.choice([path for path in paths if test(path)] or [None])

    def line(self, who):
        is_large = not self.all_covered and self.choose.random() < 0.2
        return f"{who}{next(self.numbers)}{' ' * MAX_FILE_BYTES * is_large}\n"

    def change(self, who):
        kinds = ["write", "write", "append", "append", "delete", "move", "move", "pack", "chmod"]
        kind = self.choose.choice([*kinds, "link", "folder", "move folder", "delete folder"])
        file = self.existing(lambda path: path.is_file() and not path.is_symlink())
        folder = self.existing(lambda path: path.is_dir() and not path.is_symlink())
        place = self.any_place()
        self.history.append(
            (who, kind, *(p and p.relative_to(self.root) for p in (file, folder, place)))
        )
        is_free = not os.path.lexists(place)
        if any(parent.is_symlink() or parent.is_file() for parent in place.parents):
            return
        place.parent.mkdir(parents=True, exist_ok=True)
        if kind == "write" and not (place.is_dir() or place.is_symlink()):
            place.write_text(self.line(who))
        elif kind == "append" and file:
            file.write_text(file.read_text() + self.line(who))
        elif kind == "delete" and file:
            file.unlink()
        elif kind == "move" and file and not place.is_dir():
            file.rename(place)
        elif kind == "pack" and file and is_free:
            place.write_text(f"packed\n{file.read_text()}")
            file.unlink()
        elif kind == "chmod" and file:
            file.chmod(self.choose.choice([0o600, 0o644, 0o755]))
        elif kind == "link" and is_free:
            place.symlink_to("nowhere")
        elif kind == "folder" and is_free:
            place.mkdir(self.choose.choice([0o700, 0o755]))
        elif kind == "move folder" and folder and is_free and folder not in place.parents:
            folder.rename(place)
        elif kind == "delete folder" and folder:
            shutil.rmtree(folder)


def users_lines(state):
    return set(re.findall(r"user\d+", str(list(state.values()))))


@pytest.mark.parametrize("seed", range(int(os.environ.get("DSH_TEST_SEEDS", "18"))))
async def test_a_rewind_loses_nothing_of_the_users_and_an_undo_is_exact(dsh, monkeypatch, seed):
    agent_alone, root = seed % 3 == 0, dsh.workspace
    files = Files(root, seed, all_covered=agent_alone)
    dsh.patch(f"- {{id: checkpoints, merge: {{maxFileBytes: {MAX_FILE_BYTES}}}}}")
    dsh.file(".gitignore", "out/\n*.log\n")
    for _ in range(20):
        files.change("user")
    if seed % 2:
        git(root, "init", "-q")
        git(root, "add", ".")
    if seed % 4 == 3:  # dsh leaves files to git only once their times are in an earlier second
        monkeypatch.setattr("dsh_plugins.sessions.checkpoints.baseline._GIT_SLACK", 0)
        time.sleep(1 - time.time() % 1)
    time.sleep(0.02)  # past the tick of the file system's clock

    @tool
    async def act(count: int) -> str:
        """Change some files."""
        for _ in range(count):
            files.change("agent")
        files.history.append("end of call")
        return "done"

    def user_works():
        if not agent_alone and files.choose.random() < 0.5:
            files.change("user")
            time.sleep(0.03)

    async with dsh.agent() as agent:
        agent.ctx.tools.register(act)
        checkpoints, session, starts = agent.ctx.get("checkpoints"), agent.session, []
        for _ in range(3):
            starts.append(picture(root))
            calls = [call("act", count=files.choose.randint(1, 3)) for _ in range(2)]
            dsh.script(*(calls if agent_alone else calls[:1]), say("done"))
            assert (await agent.run("Work")).kind == "completed"
            user_works()
        turn, before = files.choose.randint(1, 3), picture(root)
        conflicts = (await checkpoints.preview(session, turn)).conflicts
        preview = await checkpoints.preview(session, turn, keep=conflicts)
        assert picture(root) == before
        await checkpoints.rewind(session, turn, keep=conflicts)
        after = picture(root)
        story = "\n".join(map(str, [*files.history[20:], turn, preview]))
        assert users_lines(before) <= users_lines(after), story
        changed = {path for path in before | after if before.get(path) != after.get(path)}
        assert changed == {path for c in preview.changes for path in (c.path, c.to) if path}, story
        assert not agent_alone or after == starts[turn - 1], story
        await checkpoints.undo(session)
        assert picture(root) == before, story
        await checkpoints.rewind(session, turn, force=True)
        await checkpoints.undo(session)
        assert picture(root) == before, story
