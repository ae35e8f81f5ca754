"""Whatever a user's file holds, it gives a value or a ConfigError."""

import contextlib
import json
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal
from unittest import mock

import attrs
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dsh_core import files
from dsh_core.config.dump import dump
from dsh_core.config.rows import Composition, Layer, merged
from dsh_core.config.variables import interpolate
from dsh_core.convert import convert
from dsh_core.files import parse_yaml, read_bytes, replace_file
from dsh_hookspecs.errors import ConfigError

PIECES = [
    *"[]{},:?-|>#'\"\n\t =~",
    *(
        "- ",
        ": ",
        "\n  ",
        "&a ",
        "*a ",
        "&b ",
        "*b ",
        "<<: ",
        "---\n",
        "a",
        "1",
        "0x",
        "1.",
        ".nan",
    ),
    *(f"!!{tag} " for tag in ("bool", "int", "float", "set", "timestamp", "map", "seq", "str")),
]
KEYS = [
    "id",
    "name",
    "plugin",
    "config",
    "merge",
    "insert",
    "replace",
    "include",
    "group",
    "inject",
]
WORDS = st.sampled_from(
    [*KEYS, "a", "g", "", "\0", "./a.py", "~nobody-here/", "${env.A}", "${env.B}"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from([0, 1, 10**400]) | WORDS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.just(1), inner, max_size=3)
    ),
    max_leaves=8,
)
BASE = "- insert: [{id: a, name: a}, {id: g, group: true, config: [{name: b}]}]"


@attrs.define
class Inner:
    id: int = 0
    name: str | None = None


KINDS = [bool, float, Path, Literal["a", 1], set[str], Sequence[Inner], Mapping[str, int | Inner]]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text(text):
    with contextlib.suppress(ConfigError):
        json.dumps(parse_yaml(text, "file").value)


@given(st.lists(st.dictionaries(st.sampled_from(KEYS), WORDS | VALUES, max_size=3), max_size=2))
def test_any_patch(entries):
    texts = {Path("base"): BASE, Path("patch"): yaml.safe_dump(entries)}
    composition = Composition()
    reader = mock.patch.object(files, "read_bytes", lambda path: texts.get(path, ""))
    with reader, contextlib.suppress(ConfigError):
        for path in texts:
            composition.apply(Layer("layer", path))
    assert yaml.safe_load(dump(composition.rows))[0]["id"] == "a"


@given(VALUES, st.sampled_from(KINDS))
def test_any_config(value, kind):
    with contextlib.suppress(ConfigError):
        convert(interpolate({"key": value}, {"A": "nan"}), dict[str, kind])


@pytest.mark.parametrize("value", [float("nan"), "${env.A}"])
def test_not_a_number_is_no_number(value):
    with pytest.raises(ConfigError, match="must be a number"):
        convert(interpolate(value, {"A": "nan"}), float)


def test_what_only_looks_like_another_value_stays_text():
    texts = ["no", "Off", "2027-01-02", "010", "22:22", "1:30.5", "="]
    assert parse_yaml(f"[{', '.join(texts)}]", "file").value == texts
    assert parse_yaml("[0, 0.5, -1_000, 0x10, True, ~]", "").value == [
        0,
        0.5,
        -1000,
        16,
        True,
        None,
    ]


@pytest.mark.parametrize("tag", ["!!int", "!!float"])
def test_no_number_is_in_base_sixty(tag):
    with pytest.raises(ConfigError, match="Quote it"):
        parse_yaml(f"{tag} 1{':1' * 100_000}", "file")


def test_keys_that_are_merged_in_have_lines_and_may_be_given_again():
    document = parse_yaml("a: {deep: &x {<<: {b: 1}, b: 2, c: 3}}\n<<: *x\n", "file")
    assert document.value == {"a": {"deep": {"b": 2, "c": 3}}, "b": 2, "c": 3}
    assert document.lines == [1, 1, 1]


def chain(links):
    return "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(links))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"[&a {'x' * 100_000}{', *a' * 100}]", id="a long text, many times"),
        pytest.param(chain(64), id="deep by aliases"),
        pytest.param("[" * 65 + "]" * 65, id="deep"),
        pytest.param("&a [*a]", id="endless"),
    ],
)
def test_too_much_is_refused(text):
    with pytest.raises(ConfigError, match="Simplify it"):
        parse_yaml(text, "file")


@pytest.mark.parametrize("text", [chain(63), "[" * 64 + "]" * 64], ids=["aliases", "brackets"])
def test_the_deepest_that_is_allowed(text):
    assert str(parse_yaml(text, "file").value).endswith("]" * 64)


def test_a_merge_keeps_variables_apart_that_differ_in_case():
    before = {"baseURL": "a", "env": {"no_proxy": "a"}}
    after = merged(before, {"base_url": "b", "env": {"NO_PROXY": "b"}})
    assert after == {"baseURL": "b", "env": {"no_proxy": "a", "NO_PROXY": "b"}}


def test_a_pipe_is_read_unless_nothing_writes_to_it(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    monkeypatch.setattr(files, "WRITER_TIMEOUT_MS", 1)
    with pytest.raises(ConfigError, match="nothing writes to"):
        read_bytes(pipe)
    monkeypatch.setattr(files, "WRITER_TIMEOUT_MS", 60_000)
    writer = threading.Thread(target=pipe.write_bytes, args=[b"ab" * 100_000])
    writer.start()
    assert read_bytes(pipe) == b"ab" * 100_000
    writer.join()


def test_a_replaced_file_keeps_its_rights(tmp_path):
    (file := tmp_path / "file").touch()
    file.chmod(0o666)
    replace_file(file, b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o666)


async def refusal(dsh):
    with pytest.raises(ConfigError) as caught:
        async with dsh.boot():
            pass
    return str(caught.value)


async def test_a_slip_in_the_settings_stops_the_start(dsh):
    dsh.settings("sandbox-polcy: {network: false}")
    assert "yaml:1: there is no row 'sandbox-polcy'. Did you mean" in await refusal(dsh)


async def test_the_settings_of_a_plugin_that_is_gone_do_not(dsh, capsys):
    dsh.settings("weather: {city: Oslo}")
    async with dsh.boot():
        assert "Its settings are unused" in capsys.readouterr().err


async def test_a_broken_link_is_not_taken_for_no_file(dsh):
    (dsh.home / "settings.yaml").symlink_to("moved.yaml")
    assert "settings.yaml cannot be read" in await refusal(dsh)


async def test_nor_is_one_with_the_other_ending(dsh):
    dsh.file(dsh.home / "settings.yml", "")
    assert "Rename it to settings.yaml" in await refusal(dsh)


async def test_includes_have_an_end(dsh):
    (dsh.user_home / "loop").symlink_to(".")
    dsh.patch("- include: loop/1.patch.yml")
    assert "nest over 16 deep" in await refusal(dsh)
