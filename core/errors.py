"""The errors that users are meant to read."""


class LandsightError(Exception):
    """An error whose message names a cause and its remedy. It is shown as it is, without a traceback."""


class Cancelled(LandsightError):
    """The user stopped the run."""

    def __init__(self, message: str = "Cancelled. No output was written.") -> None:
        super().__init__(message)
