import subprocess

from hypothesis import example, given
from hypothesis import strategies as st

from dsh_plugins.execution.protection.git_config import settings_in
from support import need

PIECES = [*'\n\n\r\t "\\#;=[]n', "\r\n", "\\\n", "a", "b = c", "\nd = ", "[Core]", '[x "y\\"z"]']


def read_by_git(config):
    command = [need("git"), "config", "--file", "-", "--list", "--null"]
    done = subprocess.run(command, input=config, capture_output=True)
    entries = [entry.partition("\n") for entry in done.stdout.decode().split("\0")[:-1]]
    return (
        None if done.returncode else [(key, value if eq else "true") for key, eq, value in entries]
    )


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example('name = "a\\\n[core]"\n[core] pager = "x y" # z\r\n')
@example("name = a # \\\npager = x")
def test_a_config_is_read_as_git_reads_it(tail):
    config = f"[user]\n{tail}".encode()
    ours = [*settings_in(config)]
    if (theirs := read_by_git(config)) is not None:
        keys = [f"{key.partition('.')[0]}.{key.rpartition('.')[2]}" for key, _ in theirs]
        assert [setting.key for setting in ours] == keys
        assert [s.value.split() for s in ours] == [value.split() for _, value in theirs]
        assert [*settings_in(b"".join(setting.written() for setting in ours))] == ours
