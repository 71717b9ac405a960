"""The settings of the `pressure` controller."""

from resources.settings import Settings, Share
from resources.units import Seconds


class PressureSettings(Settings, frozen=True, kw_only=True):
    memory_limit: Share = 0.9
    cpu_pressure: Share = 0.035
    memory_pressure: Share = 0.1
    io_pressure: Share = 0.1
    release_after: Seconds = Seconds(3)
    freeze_after: Seconds = Seconds(10)
    evict_after: Seconds = Seconds(300)
    stall_timeout: Seconds = Seconds(10)
    grace: Seconds = Seconds(10)
    forewarning: Seconds = Seconds(7)
    hold_back: Seconds = Seconds(60)
