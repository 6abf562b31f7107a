"""The failures that reach users as a message instead of a traceback."""


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names where and why."""


class RunError(RuntimeError):
    """The input was sound, but the work could not be finished."""


class DiskError(OSError):
    """This machine's own disk has failed the work, which another machine might still do."""
