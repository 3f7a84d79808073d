"""The errors that users are meant to read."""


class LandsightError(Exception):
    """Names a cause and its remedy. Shown as it is, without a traceback."""


class Cancelled(LandsightError):
    def __init__(self, message: str = "Cancelled. No output was written.") -> None:
        super().__init__(message)
