"""`dsh plugin new`: fills in the cookiecutter template."""

import json
import re
from pathlib import Path

import importlib_metadata
import jinja2

from dsh_hookspecs.errors import ConfigError

_ROOT = Path(__file__).parents[2]
TEMPLATES = _ROOT / ("dsh_templates" if _ROOT.name.endswith("-packages") else "templates")


def scaffold(name: str, parent: Path, harness: str | None, taken: set[str]) -> Path:
    name = name.lower().replace("_", "-").removeprefix("dsh-plugin-")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 30:
        raise ConfigError("a name has up to 30 letters, digits and dashes, as in word-count.")
    if name in taken:
        raise ConfigError(f"a row, bundle or plugin is called {name!r} already. Choose another.")
    values = {"name": name, "harness": _url(harness, parent) if harness else _own_origin()}
    engine = jinja2.Environment(keep_trailing_newline=True)

    def render(text: str) -> str:
        return engine.from_string(text).render(cookiecutter=values)

    for key, default in json.loads((TEMPLATES / "cookiecutter.json").read_bytes()).items():
        if isinstance(default, str):
            values.setdefault(key, render(default))
    source = next(TEMPLATES.glob("{{*}}"))
    project = parent / render(source.name)
    if project.exists():
        raise ConfigError(f"{project} exists already. Choose another name, or move it away.")
    for file in source.rglob("*"):
        if file.is_file() and "__pycache__" not in file.relative_to(source).parts:
            target = project / render(str(file.relative_to(source)))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(render(file.read_text("utf-8")), "utf-8")
    return project


def _url(harness: str, cwd: Path) -> str:
    if "://" in harness:
        return harness if harness.startswith(("git+", "file:")) else f"git+{harness}"
    if not (path := (cwd / Path(harness).expanduser()).resolve()).exists():
        raise ConfigError(f"{path} does not exist. --harness takes dsh's folder or its git URL.")
    return path.as_uri()


def _own_origin() -> str:
    """Return where this dsh was installed from, since no package index has it."""
    if (origin := importlib_metadata.distribution("dsh-harness").origin) is None:
        raise ConfigError("say where dsh comes from, with --harness FOLDER or --harness GIT_URL.")
    if vcs := getattr(origin, "vcs_info", None):
        return f"{vcs.vcs}+{origin.url}@{vcs.commit_id}"
    return str(origin.url)
