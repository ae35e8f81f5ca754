"""Seeded property tests for the parsers of patches, typed patches and front matter."""

import contextlib
import difflib
import random

import pytest
import yaml

from dsh_hookspecs.errors import ConfigError, ToolError
from dsh_plugins.kit import patches
from dsh_plugins.kit.front_matter import read_markdown
from dsh_plugins.kit.typed_patches import has_misplaced_patch, typed_patch
from dsh_plugins.tools.editing.hunks import patched
from dsh_plugins.tools.editing.replacing import replaced

LINES = ["", "a", "  b", "+c", "-d", "@@ e", "*** End Patch", "*** Add File: f", "it's $1", "é\x0c"]
SHELL = ["apply_patch ", "<<", "'E'", "E", "\n", "&&", ";", "|", "cd ", "'", '"', "\\", "#", "a=b "]
YAML = ["a", ": ", "\n", "- ", " ", "[", "{", "&x ", "*x", "!!int ", '"', "|", "#", "tools", "\t"]


def soup(chance, pieces):
    return "".join(chance.choices(pieces, k=chance.randint(0, 12)))


def patch_between(old, new):
    diff = list(difflib.unified_diff(old, new, lineterm=""))[2:]
    hunks = ["@@" if line.startswith("@@") else line for line in diff]
    return "\n".join([patches.BEGIN, "*** Update File: f", *hunks, patches.END])


def test_a_patch_gives_exactly_the_new_file_or_is_refused_as_ambiguous():
    applied = 0
    for seed in range(1000):
        chance = random.Random(seed)
        old = chance.choices(LINES, k=chance.randint(1, 20))
        new, end = list(old), chance.choice(["\n", "\r\n"])
        for _ in range(chance.randint(1, 3)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randint(0, 2)] = chance.choices(LINES, k=chance.randint(1, 2))
        if old == new:
            continue
        text = patch_between(old, new)
        assert typed_patch(f"cd x && apply_patch <<'EOF'\n{text}\nEOF").patch == text, seed
        before, after = ("".join(line + end for line in lines).encode() for lines in (old, new))
        try:
            assert patched(before, patches.parse(text)[0].hunks).data == after, seed
            applied += 1
        except ToolError as error:
            assert error.code == "FS_AMBIGUOUS_EDIT", seed
    assert applied > 900


def test_a_patch_that_is_cut_off_is_never_applied():
    text = patch_between(LINES, LINES[::-1])
    for length in range(len(text)):
        with pytest.raises(ToolError, match="malformed"):
            patches.parse(text[:length])


def test_a_patch_in_any_command_is_found_whole_or_not_at_all():
    text = patch_between(["a"], ["b"])
    for seed in range(3000):
        chance = random.Random(seed)
        command = f"{soup(chance, SHELL)}\napply_patch <<'EOF'\n{text}\nEOF\n{soup(chance, SHELL)}"
        has_misplaced_patch(command)
        typed = typed_patch(command)
        assert not typed or text in typed.patch or text in typed.rest, seed


def test_front_matter_that_yaml_wrote_reads_back_and_any_other_never_crashes(tmp_path):
    path = tmp_path / "a.md"
    for seed in range(300):
        chance = random.Random(seed)
        fields = {"description": soup(chance, YAML), "tools": [f"t{soup(chance, YAML)}", "u"]}
        path.write_text(f"---\n{yaml.safe_dump(fields, width=20)}---\nBody\n---\nmore")
        file = read_markdown(str(path))
        read = {"description": file.value("description"), "tools": list(file.value("tools"))}
        assert (read, file.body) == (fields, "Body\n---\nmore"), seed
        path.write_text(f"---\n{soup(chance, YAML)}\n---\nBody")
        with contextlib.suppress(ConfigError):
            file = read_markdown(str(path))
            assert file.body == "Body", seed
            file.check_limits(["tools"])


def nested(chance, depth, opens, name, count):
    """Make lines of a language like Python, each as its depth and its text."""
    for number in range(count):
        depth = depth + 1 if opens else chance.choice([depth, chance.randint(0, depth)])
        opens = chance.random() < 0.35
        yield depth, f"{name}{number}" + ":" * opens


def indented(lines, unit="\t"):
    return [unit * depth + text for depth, text in lines]


@pytest.mark.parametrize("spaces", ["  ", "    ", " " * 8])
def test_lines_with_spaces_for_tabs_land_at_the_level_that_was_meant_or_not_at_all(spaces):
    landed = 0
    for seed in range(500):
        chance = random.Random(seed)
        lines = [(0, "def:"), *nested(chance, 0, True, "old", 6)]
        end = chance.randint(2, len(lines))
        old, (depth, text) = lines[max(0, end - chance.randint(1, 3)) : end], lines[end - 1]
        added = list(nested(chance, depth, text.endswith(":"), "new", chance.randint(1, 3)))
        hunk = patches.Hunk([], indented(old, spaces), indented(old + added, spaces))
        if any(depth for depth, _ in old):
            with contextlib.suppress(ToolError):
                after = patched("\n".join(indented(lines)).encode(), [hunk]).data.decode()
                assert after.split("\n") == indented(lines[:end] + added + lines[end:]), seed
                landed += 1
    assert landed > 350


@pytest.mark.parametrize("unit", ["  ", "    ", "\t"])
def test_lines_added_to_a_line_that_lacks_a_level_land_at_the_level_that_was_meant(unit):
    for seed in range(500):
        chance = random.Random(seed)
        lines = [(0, "class:"), (1, "def:"), *nested(chance, 1, True, "old", 6)]
        depth, text = lines[at := chance.randrange(2, len(lines))]
        if depth < 2:
            continue
        added = list(nested(chance, depth, text.endswith(":"), "new", chance.randint(1, 3)))
        added = [(max(1, level), words) for level, words in added]
        typed = indented([(level - 1, words) for level, words in [lines[at], *added]], unit)
        after = replaced("\n".join(indented(lines, unit)).encode(), typed[0], "\n".join(typed))
        lines[at + 1 : at + 1] = added
        assert after.data.decode().split("\n") == indented(lines, unit), seed


def test_a_hunk_changes_the_method_that_its_headings_name_or_nothing():
    for seed in range(500):
        chance = random.Random(seed)
        lines, places = [], {}
        for owner in "ABC":
            lines.append(f"class {owner}:")
            for method in chance.sample("fgh", chance.randint(1, 3)):
                lines += [f"  def {method}(self):", f"    return {chance.randint(1, 2)}"]
                places[owner, method] = len(lines) - 1
        owner, method = chance.choice("ABC"), chance.choice([method for _, method in places])
        hunk = patches.Hunk([f"class {owner}", f"def {method}"], ["    return 1"], ["    pass"])
        before, meant = "\n".join(lines).encode(), places.get((owner, method))
        if meant and lines[meant] == "    return 1":
            lines[meant] = "    pass"
            assert patched(before, [hunk]).data.decode().split("\n") == lines, seed
        else:
            with pytest.raises(ToolError):
                patched(before, [hunk])


def test_a_heading_that_is_not_in_the_file_is_pointed_out():
    after = patched(b"def f():\n  a\n", [patches.Hunk(["def g"], ["  a"], ["  b"])])
    assert after.notes == ("'def g' is not in the file. Its hunk went to line 2.",)
