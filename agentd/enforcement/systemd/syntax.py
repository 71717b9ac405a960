"""What a property's text means. systemd spells one value in many ways, which vary by version."""

import re
from fractions import Fraction

DEVICE_LIMITS = ("IOReadBandwidthMax", "IOWriteBandwidthMax", "IOReadIOPSMax", "IOWriteIOPSMax")
NAMES = ("CPUWeight", "IOWeight", "CPUQuota", "CPUQuotaPeriodSec", "MemoryHigh", *DEVICE_LIMITS)
"""Every property that Sublet sets."""

_SHARE = re.compile(r"(\d{1,9}(?:\.\d\d?)?)%|(\d{1,9}(?:\.\d)?)‰|(\d{1,9})‱")
# Possessive, or a mistyped line takes twice as long for each digit.
_TERM = re.compile(r"(\d{1,20}+(?:\.\d{1,20}+)?+)(?![\d.])\s*+([^\W\d]*+)\s*+")
_MICROSECONDS = {
    name: size
    for size, names in {
        1: ("us", "usec", "µs", "μs"),
        10**3: ("ms", "msec"),
        10**6: ("", "s", "sec", "second", "seconds"),
        60 * 10**6: ("m", "min", "minute", "minutes"),
    }.items()
    for name in names
}


def value_of(key: str, text: str) -> object:
    """Equal for texts that mean the same, and `None` for one that systemd would not take."""
    if key.endswith("Weight"):
        if text.isdecimal() and len(text) < 20 and 1 <= int(text) <= 10_000:
            return int(text)
        return text if (key, text) == ("CPUWeight", "idle") else None
    if key == "CPUQuota":
        return _share(text)
    if key == "CPUQuotaPeriodSec":
        return _sum(text, _MICROSECONDS)
    if key == "MemoryHigh":
        return _share(text) or _size(text, 1024)
    match = re.fullmatch(r"(/[^\s\0]*)\s+(.*)", text)
    return (match[1], size) if match and (size := _size(match[2], 1000)) else None


def _share(text: str) -> tuple[Fraction, str] | None:
    if not (match := _SHARE.fullmatch(text)) or not (kind := match.lastindex):
        return None
    return Fraction(match[kind]) / 10 ** (kind + 1), "of the whole"


def _size(text: str, base: int) -> Fraction | str | None:
    return _sum(text, {"": 1} | {unit: base**power for power, unit in enumerate("BKMGTPE")})


def _sum(text: str, units: dict[str, int]) -> Fraction | str | None:
    """Of terms such as `1G 512M`."""
    if text == "infinity":
        return text
    terms = _TERM.findall(text) if re.fullmatch(f"(?:{_TERM.pattern})+", text) else []
    if not terms or any(unit not in units for _, unit in terms):
        return None
    return sum((Fraction(number) * units[unit] for number, unit in terms), Fraction())
