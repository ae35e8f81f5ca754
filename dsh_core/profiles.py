"""Profiles, rows and installed packages, for plugins that inspect or start other trees."""

from dsh_core.code import HARNESS, is_path
from dsh_core.config.profiles import (
    DEFAULT_PROFILE,
    PROFILE_FILE,
    Profile,
    bundle_ids,
    compose,
    find_profile,
    known_profiles,
    profile_files,
    user_files,
)
from dsh_core.config.rows import Row, merged, walk
from dsh_core.discovery import (
    BUNDLES,
    PACKAGES,
    PLUGINS,
    PROFILES,
    Entry,
    Installed,
    packages_folder,
    patch_of,
    sites_in,
)

__all__ = [
    "BUNDLES",
    "DEFAULT_PROFILE",
    "HARNESS",
    "PACKAGES",
    "PLUGINS",
    "PROFILES",
    "PROFILE_FILE",
    "Entry",
    "Installed",
    "Profile",
    "Row",
    "bundle_ids",
    "compose",
    "find_profile",
    "is_path",
    "known_profiles",
    "merged",
    "packages_folder",
    "patch_of",
    "profile_files",
    "sites_in",
    "user_files",
    "walk",
]
