"""Limits how long a parser may run. Some texts take minutes, and would block the server."""

import time


class TooMuchWorkError(Exception):
    pass


class TimeLimit:
    """A limit on processor time rather than wall time, so a busy machine draws the same page."""

    def __init__(self, seconds: float) -> None:
        self._end = time.thread_time() + seconds

    def check(self) -> None:
        if time.thread_time() > self._end:
            raise TooMuchWorkError
