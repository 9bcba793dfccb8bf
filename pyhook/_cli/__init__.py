"""The commands, each in its own file, and what they need to read and draw a trace."""


class CommandError(Exception):
    """An error that the user sees as one line, without a traceback."""
