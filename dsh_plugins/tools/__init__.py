"""The built-in tools, with which the model reads, edits, searches and runs commands."""

from typing import Literal

WiderMode = Literal["workspace-write", "secrets", "danger-full-access"] | None
"""The type of `sandbox_permissions`. Tools only declare it; the permission plugin decides."""
WiderAccess = (
    Literal["workspace-write", "readable", "writable", "secrets", "danger-full-access"] | None
)
"""The same for a tool that also takes `sandbox_path`, the file or folder to open."""
