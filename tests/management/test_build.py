"""What a build of dsh depends on."""

import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager

from support import ROOT


@pytest.mark.parametrize("platform", ["manylinux_2_17_x86_64", "musllinux_1_2_x86_64"])
def test_ripgrep_is_left_to_the_system_only_on_musl(monkeypatch, platform):
    monkeypatch.setattr("packaging.tags.platform_tags", lambda: [platform])
    needed = " ".join(ProjectMetadata(str(ROOT), PluginManager()).core.dependencies)
    assert ("trio" in needed, "ripgrep" in needed) == (True, "musl" not in platform)
