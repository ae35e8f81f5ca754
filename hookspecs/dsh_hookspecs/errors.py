"""The expected failures, which a user or a model sees as a message without a traceback."""

from typing import NamedTuple


class Failure(NamedTuple):
    """A failure as it is logged."""

    code: str
    message: str = ""


class DshError(Exception):
    """An expected failure. The message gives the cause and the remedy; `code` is for programs."""

    exit_code = 1

    def __init__(self, message: str, code: str = "ERROR") -> None:
        super().__init__(message)
        self.code = code


class ConfigError(DshError):
    """The command line, a configuration file or a plugin's declaration is wrong."""

    exit_code = 2

    def __init__(self, message: str, code: str = "INVALID_CONFIG") -> None:
        super().__init__(message, code)


class ToolError(DshError):
    """A tool could not do its work. The model reads the message and may try something else."""


class SessionError(DshError):
    """A session log cannot be found, opened or written."""


class ModelError(DshError):
    """A model request failed.

    Worth another try: RATE_LIMIT, SERVER, TIMEOUT, TRANSPORT.
    Worth a try with a changed history: CONTEXT_WINDOW_EXCEEDED, EMPTY_RESPONSE, IMAGE_REFUSED,
    INVALID_REQUEST, MALFORMED_REPLY, REQUEST_TOO_LARGE.
    Final: AUTH, MISSING_CREDENTIAL, PROMPT_CUT, QUOTA, REFUSED, UNKNOWN_MODEL, UNLOGGED_REQUEST.
    """

    def __init__(
        self,
        message: str,
        code: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, code)
        self.status = status
        self.retryable = retryable
        self.retry_after = retry_after
