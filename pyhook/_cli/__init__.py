"""The commands, one a file, and what they need to read and draw a trace."""


class CommandError(Exception):
    """Its text is all that the user is told."""
