import subprocess

from hypothesis import example, given
from hypothesis import strategies as st

from dsh_plugins.execution.protection.git_config import Name, rewritten, settings_in, values_in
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
@example("b = c\\")
@example("b = c\\\n\n")
def test_a_config_is_read_as_git_reads_it(tail):
    config = f"[user]\n{tail}".encode()
    ours = [*settings_in(config)]
    if (theirs := read_by_git(config)) is not None:
        keys = [f"{key.partition('.')[0]}.{key.rpartition('.')[2]}" for key, _ in theirs]
        assert [setting.key for setting in ours] == keys
        assert [s.value.split() for s in ours] == [value.split() for _, value in theirs]
        values = values_in(config)
        assert values_in(rewritten(b"", values)) == values_in(rewritten(config, values)) == values
        assert read_by_git(rewritten(config, {Name("a.b", 'c"'): ["d #"]})) == [
            *theirs,
            ('a.c".b', "d #"),
        ]


def test_a_change_leaves_the_rest_of_a_config_as_it_was():
    config = b'# mine\n[core]\n\tpager = a # why\n[remote "x"]\n\turl = u\n[user]\n\tname = A\n'
    changes = {Name("remote.url", "x"): [], Name("user.name"): ["B"], Name("pull.ff"): ["only"]}
    expected = b"# mine\n[core]\n\tpager = a # why\n[user]\n\tname = B\n[pull]\n\tff = only\n"
    assert rewritten(config, changes) == expected
