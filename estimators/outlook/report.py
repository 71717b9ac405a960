"""All that `sublet report` has to say."""

from msgspec import Struct

from estimators.outlook.figures import Outlook
from estimators.outlook.gains import Gains


class Report(Struct, frozen=True, kw_only=True):
    """It has an outlook, or gains, or both."""

    outlook: Outlook | None = None
    gains: Gains | None = None
    assumed: list[str] = []
    left_out: list[str] = []
    warnings: list[str] = []
    """The Prometheus server's own."""
