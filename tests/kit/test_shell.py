import shlex
import subprocess
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_plugins.kit.shell import may_run, plain_commands, wildcard_match

PIECES = ["a", "b", " ", " ", "'", '"', ";", "\n", "\\", "#", "$", "`", "=", "é", "\r", "(", ")"]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_a_plain_line_runs_in_bash_just_what_was_read(tail):
    line = f"a {tail}"
    if commands := plain_commands(line):
        show = 'command_not_found_handle() { printf "%s\\0" "$@"; printf "\\1"; }; PATH=/absent\n'
        output = subprocess.run(["bash", "-c", show + line], capture_output=True).stdout.decode()
        ran = [command.split("\0")[:-1] for command in output.split("\1")[:-1]]
        assert all(words in commands or "=" in line for words in ran)


@given(st.lists(st.text(st.characters(exclude_characters="\0"), max_size=5), min_size=1))
def test_quoted_words_come_back(words):
    assert plain_commands(shlex.join(words)) == [words]


@pytest.mark.parametrize(
    "line",
    [
        "git  push",
        "cd x && git push -f",
        "echo $(git push)",
        "echo `git push origin`",
        "A=1 sudo -u me /usr/bin/git push",
        "bash -c 'true; git push'",
        "if true; then 'git' \"push\"; fi",
        "git \\\n push",
        "git push>log",
        "git -C x push",
        "sudo git -c a=b --no-pager --git-dir=y push origin",
    ],
)
def test_a_command_is_found_in_a_line(line):
    assert may_run("git push *", line)


def test_an_option_is_found_behind_other_arguments():
    assert may_run("git push --force *", "git -C x push origin main --force")
    assert may_run("git\xa0push *", "git push")
    assert not may_run("git push --force *", "git push origin --force-with-lease")
    assert not may_run("git push --force", "git push origin --force")


@pytest.mark.parametrize(
    "line",
    ["git pushy", "echo git push", "git commit -m 'x; git push'", "git -C x commit -m push", ""],
)
def test_mere_words_are_no_command(line):
    assert not may_run("git push:*", line)


@given(st.text("ab**", max_size=6), st.text("ab", max_size=6))
def test_a_star_is_that_of_fnmatch(pattern, text):
    assert wildcard_match(pattern, text) == fnmatchcase(text, pattern)


@given(st.lists(st.sampled_from([*PIECES, "-", "-a ", "sudo ", "*", "&", ">"])).map("".join))
def test_a_rule_that_would_allow_a_command_also_finds_it(line):
    for words in plain_commands(line) or ():
        assert may_run(shlex.join(words), line) or ":*" in line


@pytest.mark.parametrize(
    ("pattern", "line", "is_found"),
    [
        ("git push --force *", 'git push origin "$(git branch --show-current)" --force', True),
        ("git push *", 'git -C "${HOME}/my repo" push', True),
        ("git commit -n *", "git commit -m \"$(cat <<'EOF'\nIt's (so); far\nEOF\n)\" -n", True),
        ("git reset --hard", "cd $X && git reset --hard 2>&1", True),
        ("git reset --hard", "git reset --hard  # start again", True),
        ("rm *", r"find . -name '*.o' -exec rm {} \;", True),
        ("rm *", "find . -name rm", False),
        ("alembic *", "uv run --env-file .env alembic upgrade head", True),
        ("pip install *", "poetry run .venv/bin/python3 -m pip install a", True),
        ("prisma *", "CI=1 npx -y prisma migrate reset", True),
        ("docker *", "uv run pytest tests/docker -k docker", False),
        ("docker *", "uv add docker", False),
        ("rm -rf *", "rm -fr a", True),
        ("rm -rf *", "rm -r -f a", True),
        ("rm -rf *", "rm -r a; ls -f", False),
        ("git clean -f *", "git clean -xdf", True),
        ("git branch -D *", "git branch -d a", False),
    ],
)
def test_everyday_spellings_of_a_command(pattern, line, is_found):
    assert may_run(pattern, line) == is_found
