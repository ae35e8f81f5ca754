"""Lists the dependencies when dsh is built, which happens on the machine that installs it.

No environment marker tells musl from glibc, so a package without wheels for musl is left out here.
"""

from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging import tags


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        is_musl = any(platform.startswith("musllinux") for platform in tags.platform_tags())
        optional = [] if is_musl else self.config["except-on-musl"]
        metadata["dependencies"] = [*self.config["dependencies"], *optional]
