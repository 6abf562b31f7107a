"""How many of this machine's CPUs are ours."""

from functools import cache


@cache
def local_cpus() -> int:
    """Within the process's affinity, and a container's quota."""
    from joblib import cpu_count

    return cpu_count()
