"""The one error that malformed resources raise."""


class ResourceError(ValueError):
    """A resource or a role is malformed; the message names the cause."""
