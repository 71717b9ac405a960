"""The one error that a refused call raises."""


class AllocatorError(ValueError):
    """A call was refused and changed nothing; the message names the cause."""
