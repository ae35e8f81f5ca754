"""Has protected files and repositories reviewed before and after commands.

One monitor serves all sandboxes, since a change is the user's only if no command that could have
made it was running.
"""

import contextlib
import os
from collections.abc import Callable

from dsh_plugins.execution.protection.copies import Baseline, unlock
from dsh_plugins.execution.protection.ledger import Ledger
from dsh_plugins.execution.protection.review import Review
from dsh_plugins.execution.running_sandbox import FINISH_CHECKOUT, RunningSandbox

_MAX_NOTICES = 20


class Monitor:
    def __init__(self, scratch: str, state: str, notice: Callable[[str], None]) -> None:
        self._baseline, self._notice = Baseline(scratch), notice
        self._ledger, self._reviews = Ledger(state or scratch), dict[tuple[str, bool], Review]()
        self._armed: dict[RunningSandbox, list[str]] = {}
        """The sandboxes in which something runs, each with the folders that it found unlocked."""
        self._unsettled: set[RunningSandbox] = set()
        """Those whose commands may have made a repository that no search has found yet."""
        self._latest: set[RunningSandbox] = set()

    def arm(self, sandbox: RunningSandbox) -> list[str]:
        """Bring the baseline up to date, since a command is about to start."""
        notices = self._look(sandbox)
        unlocked = [path for path in sandbox.above if os.access(path, os.R_OK | os.W_OK | os.X_OK)]
        self._armed.setdefault(sandbox, unlocked)
        self._unsettled.add(sandbox)
        self._latest = {sandbox}
        return notices

    def check(self, sandbox: RunningSandbox) -> list[str]:
        """Undo a sandbox's forbidden changes, and stop watching it once it is idle."""
        if sandbox not in self._armed:
            return []
        for search in (search for search in sandbox.view.searches if search.is_due):
            search.search()
        notices = self._look(sandbox)
        if not sandbox.helper.busy:
            del self._armed[sandbox]
        return notices

    def settle(self, *, accept: bool = False) -> list[str]:
        """Search for new repositories now. With `accept`, every change is one that was allowed."""
        sandboxes = self._unsettled | self._latest  # other runs must learn of an allowed change
        searched = sandboxes if accept else self._unsettled
        for search in {search for sandbox in searched for search in sandbox.view.searches}:
            search.search()
        notices = [text for sandbox in sandboxes for text in self._look(sandbox, accept)]
        self._unsettled = {*(self._unsettled if accept else self._armed)}
        return notices

    def close(self) -> None:
        self.settle()
        self._baseline.close()

    def _look(self, sandbox: RunningSandbox, accept: bool = False) -> list[str]:
        notices, armed = [], [] if accept else [*self._armed]
        for folder in self._armed.get(sandbox, ()):  # a locked folder would hide a change
            unlock(folder)
        for path in sandbox.pinned if sandbox in armed else ():
            if os.path.islink(path) or os.path.isfile(path):
                with contextlib.suppress(OSError):
                    aside = self._ledger.set_aside(path)
                    notices.append(f"{path} must be a folder. It was moved to {aside}.")
        for path in sandbox.unguarded:
            suspects = [each for each in armed if path in each.unguarded]
            notices += (found := self._review(path, is_protected=True).check(suspects, accept))
            notices += [FINISH_CHECKOUT] if found and "/.git/" not in path else []
        for review in (self._review(top, is_protected=False) for top in sandbox.repositories()):
            is_known = accept or review.last_look
            notices += review.check(armed if is_known else [*self._unsettled], accept)
        return self._told([*notices, *sandbox.exchange_config()])

    def _review(self, path: str, is_protected: bool) -> Review:
        if (key := (path, is_protected)) not in self._reviews:
            self._reviews[key] = Review(path, is_protected, self._baseline, self._ledger)
        return self._reviews[key]

    def _told(self, notices: list[str]) -> list[str]:
        if (more := len(notices) - _MAX_NOTICES) > 0:
            notices[_MAX_NOTICES:] = [f"{more:,} more protected files were changed."]
        for notice in notices:
            self._notice(notice)
        if command := self._ledger.save_way_back():
            self._notice(f"If that change was yours and not a command's, get it back: {command}")
        return notices
