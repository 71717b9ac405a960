"""Why the master refuses a call. Any other `AllocatorError` means that the call is malformed."""

from allocator.errors import AllocatorError


class UnknownError(AllocatorError):
    """The framework has to register again."""


class ConflictError(AllocatorError):
    """The call is well formed, but too late or one too many."""
