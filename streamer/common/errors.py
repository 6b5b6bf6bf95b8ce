"""The error that the command line shows without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and, if known, the fix."""


class UnavailableError(Exception):
    """A request that cannot be served now, but may be soon."""
