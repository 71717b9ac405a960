"""The flags with which a Mesos agent loads Sublet's modules."""

import json

ESTIMATOR_MODULE = "org_sublet_ResourceEstimator"
CONTROLLER_MODULE = "org_sublet_QoSController"
DEFAULT_LIBRARY = "/usr/local/lib/libsublet_mesos.so"
MESOS_CGROUPS_ROOT = "mesos"


def agent_flags(
    *, library: str, socket: str, timeout_s: float, interval_s: float, cgroups_root: str
) -> list[str]:
    """Arguments for `mesos-agent`, not quoted. Durations are rounded to milliseconds."""
    parameters = [
        {"key": "socket", "value": socket},
        {"key": "timeout", "value": _duration(timeout_s)},
    ]
    modules = [
        {"name": name, "parameters": parameters} for name in (ESTIMATOR_MODULE, CONTROLLER_MODULE)
    ]
    manifest = {"libraries": [{"file": library, "modules": modules}]}
    flags = {
        "modules": json.dumps(manifest, separators=(",", ":")),
        "resource_estimator": ESTIMATOR_MODULE,
        "qos_controller": CONTROLLER_MODULE,
        "oversubscribed_resources_interval": _duration(interval_s),
        # Mesos stops listening for this long after each answer, so an eviction would wait.
        # Zero is its default, but a former controller's value may linger in the environment.
        "qos_correction_interval_min": _duration(0),
    }
    if cgroups_root != MESOS_CGROUPS_ROOT:
        flags["cgroups_root"] = cgroups_root
    return [f"--{name}={value}" for name, value in flags.items()]


def _duration(seconds: float) -> str:
    """Mesos reads neither an exponent nor a bare "s"."""
    ms = round(seconds * 1000)
    return f"{ms}ms" if ms % 1000 else f"{ms // 1000}secs"
