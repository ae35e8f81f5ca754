"""Tells a project's tests from its other files, by the names that test runners look for."""

import re

__all__ = ["belongs_to_tests", "is_test_file"]

_TEST_NAME = re.compile(
    r"test_.+\.(py|rb|lua|sh|c|cc|cpp)|tests?\.(py|[cm]?[jt]s)|test-.+\.([cm]?js|R)"
    r"|.+_(test|tests|spec|unittest)\.(py|go|rb|rs|exs|dart|lua|sh|c|cc|cpp|clj|[jt]s)"
    r"|.+\.(test|spec)\.[cm]?[jt]sx?|.+(Tests?|Spec)\.(java|kt|scala|groovy|cs|php|swift)"
    r"|.+\.(bats|t)"
)
_ANY_NAME_RUNS = re.compile(r"(^|/)(__tests__/.+\.[cm]?[jt]sx?|tests?/[^/]+\.(rs|[cm]?[jt]s))$")
_SUPPORT_FOLDERS = {"test", "tests", "__tests__", "spec", "testdata", "__snapshots__", "__mocks__"}


def is_test_file(path: str) -> bool:
    """Say whether a relative path names a file that a test runner can be given."""
    return bool(_TEST_NAME.fullmatch(path.rpartition("/")[2]) or _ANY_NAME_RUNS.search(path))


def belongs_to_tests(path: str) -> bool:
    """Say whether a relative path names a test, or a fixture or helper of the tests."""
    *folders, name = path.lower().split("/")
    if "__pycache__" in folders:
        return False
    return is_test_file(path) or name == "conftest.py" or not _SUPPORT_FOLDERS.isdisjoint(folders)
