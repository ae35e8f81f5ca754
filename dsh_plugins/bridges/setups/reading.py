"""Reads the whole set-up of a folder."""

import re
from functools import partial

from dsh_hookspecs.approval import Rule
from dsh_plugins.bridges.claude_code import files as claude_files
from dsh_plugins.bridges.claude_code import settings as claude_settings
from dsh_plugins.bridges.codex import files as codex_files
from dsh_plugins.bridges.codex import settings as codex_settings
from dsh_plugins.bridges.documents import as_object, as_text, objects, texts
from dsh_plugins.bridges.setups.locations import IMPORTED
from dsh_plugins.bridges.setups.store import Store
from dsh_plugins.bridges.setups.survey import Survey
from dsh_plugins.kit import ConfigError, Context


def read_setup(
    ctx: Context, folder: str, *, trusting: bool = False, last: Survey | None = None
) -> Survey:
    survey = Survey(ctx, folder, trusting, last)
    _read_imported(survey)
    _read_installed(survey)  # before the products' own plugins, since the first of a name is used
    claude_settings.read(survey)
    codex_settings.read(survey)
    claude_files.read(survey)
    codex_files.read(survey)
    return survey


def _read_installed(survey: Survey) -> None:
    store = Store(survey.launch.home)
    try:
        records = store.state().plugins
    except ConfigError as error:
        survey.unused(str(store.file), "the installed plugins", str(error), warn=True)
        return
    for id, record in records.items():
        survey.add_plugin(id, partial(store.plugin, id, record), installed=True)


def _read_imported(survey: Survey) -> None:
    """Apply the allow rules and variables that `dsh import` has saved."""
    origin = f"{survey.launch.home}/{IMPORTED}"
    project = as_object(as_object(survey.imported.get("projects")).get(survey.folder))
    for section in (survey.imported, project):
        survey.variables |= survey.usable_variables(as_object(section.get("variables")), origin)
        for rule in objects(section.get("allow")):
            globs = tuple(texts(rule.get("globs")))
            if re.fullmatch(r"[\w*.-]+(\(.+\))?", text := as_text(rule.get("rule")), re.DOTALL):
                survey.rules.append(Rule("allow", text, False, origin, globs))
            else:
                survey.unused(origin, f"allow rule {text!r}", "it is not a rule.", warn=True)
