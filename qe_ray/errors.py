"""The failures that reach users as a message instead of a traceback."""


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names where and why."""


class CellError(InputError):
    """Carries the field, so that the reader can name the file or column."""

    def __init__(self, name: str, problem: str = "") -> None:
        super().__init__(problem)
        self.name = name


class RunError(RuntimeError):
    """The input was sound, but the work could not be finished."""


class DiskError(OSError):
    """This machine's own disk has failed the work, which another machine might still do."""


def first_line(error: BaseException) -> str:
    """Of a library's error, to quote in a message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
