"""The tables were written by git 2.56: `topic` is checked out, and the second deletes `gone`."""

import base64

import pytest

from dsh_plugins.kit.git import find_repository
from dsh_plugins.kit.reftable import read_ref

OLDER = base64.b64decode("""
UkVGVAEAEAAAAAAAAAAAAQAAAAAAAAAGcgAAmQAjSEVBRAMQcmVmcy9oZWFkcy90b3BpYwB5cmVmcy9oZWFkcy9nb25l
BVJNnfxXMmaNDOeIprugMFBzQTHwCyFtYWluAbYanwrmt40uBfHy7dGO1JXa7VpVCyl0b3BpYwRSTZ38VzJmjQzniKa7
oDBQc0Ex8AAAHAAANAACUkVGVAEAEAAAAAAAAAAAAQAAAAAAAAAGAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAENKDi4=
""")
NEWER = base64.b64decode("""
UkVGVAEAEAAAAAAAAAAABwAAAAAAAAAHcgAAMwB4cmVmcy9oZWFkcy9nb25lAAAAHAABUkVGVAEAEAAAAAAAAAAABwAA
AAAAAAAHAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAD5vcGc=
""")
MAIN, TOPIC = "b61a9f0ae6b78d2e05f1f2edd18ed495daed5a55", "524d9dfc5732668d0ce788a6bba03050734131f0"


@pytest.fixture
def tables(tmp_path):
    folder = tmp_path / ".git/reftable"
    folder.mkdir(parents=True)
    (tmp_path / ".git/HEAD").write_text("ref: refs/heads/.invalid\n")
    for name, content in {"1.ref": OLDER, "2.ref": NEWER, "tables.list": b"1.ref\n2.ref\n"}.items():
        (folder / name).write_bytes(content)
    return folder


def test_the_branch_and_its_commit_are_read(tmp_path, tables):
    repository = find_repository(str(tmp_path))
    assert (repository.head(), repository.commit()) == ("topic", TOPIC)
    names = ("main", "gone", "never")
    assert [read_ref(tables, f"refs/heads/{name}") for name in names] == [MAIN, "", ""]


def test_a_table_that_was_cut_short_gives_no_wrong_commit(tables):
    for length in range(len(OLDER)):
        (tables / "1.ref").write_bytes(OLDER[:length])
        assert read_ref(tables, "refs/heads/main") in (MAIN, "")
