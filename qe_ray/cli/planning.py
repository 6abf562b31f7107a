"""Printing a dry run's plan."""

from typing import Any

from qe_ray.cli.printing import print_table


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(1, size / 1e6):.0f} MB"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def print_plan(plan: dict[str, Any]) -> None:
    disk = plan["disk_bytes"]
    print_table(
        [
            ["rows", ", ".join(f"{name} {rows:,}" for name, rows in plan["rows"].items())],
            ["tasks", ", ".join(plan["tasks"])],
            ["trials", f"{plan['trials_left']} of {plan['trials']} to run, {plan['trials_at_once']} at a time"],
            ["searched", ", ".join(plan["searched"]) or "nothing"],
            ["downloads", ", ".join(f"{name} {_size(size)}" for name, size in plan["downloads"].items()) or "none"],
            ["disk", f"{_size(disk['run'])} in the run folder, {_size(disk['cache'])} in the trunk cache"],
            ["memory", f"about {_size(plan['memory_bytes'])}"],
            ["time", f"about {_duration(plan['seconds'])} on this machine, besides downloads"],
            *([f"  {stage}", _duration(seconds)] for stage, seconds in plan["stage_seconds"].items()),
        ]
    )
