import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_plugins.batch.tasks import Task, read_tasks
from dsh_plugins.kit import ConfigError


def read(folder, text, encoding="utf-8"):
    (folder / "tasks.jsonl").write_bytes(text.encode(encoding))
    return read_tasks(folder / "tasks.jsonl", folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = '\r\n{"ID": 7, "task": "é\u2028x", "maxSteps": 2.0, "verify": null}\r\n \r\n'
    assert read(tmp_path, text, encoding) == [Task("7", "é\u2028x", tmp_path, {"max_steps": 2})]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("[]", "not a JSON object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"id": "b"}', '"task" is missing'),
        ('{"id": "a", "task": "x"}', "line 1 has the id 'a' too"),
        ('{"id": "b", "task": "x", "verify": "y", "verify": null}', "verify is given twice"),
        ('{"id": "b", "task": "x", "git": "../gone"}', "there is no repository"),
        ('{"id": "b", "task": " "}', "task must be text"),
        ('{"id": "b", "task": "x", "verfy": "y"}', "Did you mean 'verify'"),
        ('{"id": "b", "task": "x", "max_steps": 1.5}', "whole number"),
        ('{"id": "b", "task": "x", "max_cost": NaN}', "number above 0"),
        ('{"id": "b", "task": "x", "workspace": "gone"}', "is not a folder"),
        ('{"id": "b", "task": "x", "ref": "main"}', '"ref" needs "git"'),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_line_is_named_by_its_number(tmp_path, line, fault):
    with pytest.raises(ConfigError, match=f"tasks.jsonl:3: .*{fault}"):
        read(tmp_path, f'{{"id": "a", "task": "x"}}\n\n{line}')


KEYS = st.sampled_from(["id", "task", "git", "ref", "workspace", "max_steps", "max_cost"])


@given(st.dictionaries(KEYS, st.text() | st.integers() | st.floats() | st.lists(st.none())))
def test_any_line_is_a_task_or_a_named_fault(tmp_path, fields):
    try:
        assert len(read(tmp_path, json.dumps({"id": "a", "task": "x", **fields}))) == 1
    except ConfigError as error:
        assert "tasks.jsonl:1: " in str(error)
