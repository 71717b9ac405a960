"""The demo's service and batch job. It runs as a script, on the standard library alone."""

import random
import signal
import sys
import time

MIB = 1 << 20


def serve(request_s: float, held: list[bytes]) -> None:
    """Take lines of "SECONDS CORES MIB", serve that load, and answer each with its p99 latency.

    Requests arrive at seeded random times, whether or not the last is done, and a latency counts
    from the arrival. So every run meets the same load, and a backlog hides nothing.
    """
    for order in sys.stdin:
        length_s, cpus, growth_mib = map(float, order.split())
        count, dice = round(length_s * cpus / request_s), random.Random(0)
        arrivals_s = sorted(dice.uniform(0, length_s) for _ in range(count))
        began_s, latencies_s = time.monotonic(), []
        for arrival_s in arrivals_s:
            if (early_s := began_s + arrival_s - time.monotonic()) > 0:
                time.sleep(early_s)
            done_s = time.thread_time() + request_s
            held.append(b"x" * int(growth_mib * MIB / count))
            while time.thread_time() < done_s:
                pass
            latencies_s.append(time.monotonic() - began_s - arrival_s)
        print(sorted(latencies_s)[int(0.99 * count)], flush=True)


def main(role: str, mem_mib: str, request_s: str = "0") -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    held = [b"x" * (int(mem_mib) * MIB)]
    print("ready", flush=True)
    if role == "web":
        serve(float(request_s), held)
    while role == "batch":
        pass


if __name__ == "__main__":
    main(*sys.argv[1:])
