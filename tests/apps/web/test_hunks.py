"""Reverting the hunks of a diff, also in a file that has been edited since."""

import io
import random

import pytest

from dsh_hookspecs.errors import DshError
from dsh_plugins.apps.web.review.hunks import parse, reverted
from dsh_plugins.kit.diffs import hunks


def diff_of(old, new):
    def ended(line):
        if line.startswith("@@"):
            return f"{line}\n"
        return line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"

    sides = ([line.decode(errors="replace") for line in io.BytesIO(side)] for side in (old, new))
    return "--- a/f\n+++ b/f\n" + "".join(map(ended, hunks(*sides)))


def test_reverting_every_hunk_gives_the_old_bytes():
    rng, words = random.Random(1), [b"a\n", b"b\r\n", b"\n", b"-- x\n", b"@@ -1 +1 @@\n", b"\x0cy"]
    for _ in range(500):
        old = rng.choices(words, k=rng.randrange(30))
        new = [rng.choice(words) if rng.random() < 0.1 else word for word in old]
        before, after = b"".join(old), b"".join(new[rng.randrange(3) :])
        assert reverted(after, parse(diff_of(before, after)), "f") == before


def test_the_users_later_edits_stay_or_stop_the_revert():
    change = parse(diff_of(b"a\nb\nc\n", b"a\nB\nc\n"))
    assert reverted(b"mine\na\nB\nc\n", change, "f") == b"mine\na\nb\nc\n"
    with pytest.raises(DshError, match="edited since"):
        reverted(b"a\nmine\nc\n", change, "f")


@pytest.mark.parametrize("after", [b"a\n}\nb\n}\n", b"b\n}\nc\n}\n"])
def test_removed_lines_that_the_user_has_put_back_are_not_doubled(after):
    before = b"a\n}\nb\n}\nc\n}\n"
    with pytest.raises(DshError, match="edited since"):
        reverted(before, parse(diff_of(before, after)), "f")


def test_a_copy_of_an_edited_hunk_is_not_reverted_in_its_place():
    change = parse(diff_of(b"a\nb\nc\n", b"a\nB\nc\n"))
    with pytest.raises(DshError, match="edited since"):
        reverted(b"a\nmine\nc\na\nB\nc\n", change, "f")


@pytest.mark.parametrize("old", [b"key = [redacted]\n", b"caf\xe9\n"])
def test_a_line_that_the_diff_does_not_show_as_it_was_is_never_written(old):
    with pytest.raises(DshError, match="hides a key"):
        reverted(b"x\n", parse(diff_of(old, b"x\n")), "f")


def test_a_masked_line_beside_a_change_is_not_taken_for_the_users_edit():
    change = parse(diff_of(b"key = [redacted]\na\n", b"key = [redacted]\nb\n"))
    assert change[0].first_changed_line == 2
    with pytest.raises(DshError, match="hides a key"):
        reverted(b"key = sk-1\nb\n", change, "f")
