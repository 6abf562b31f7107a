"""doctor."""

from typing import TYPE_CHECKING

import typer

from qe_ray.cli import options
from qe_ray.cli.printing import harmless, print_json, print_table

if TYPE_CHECKING:
    from qe_ray.doctor.findings import Findings


def _print_findings(found: "Findings") -> None:
    print(harmless(f"{found.node}: {'NOT OK' if found.problems else 'ok'}"))
    rows = [["  problem", f"it {problem}"] for problem in found.problems]
    if found.device:
        memory = f", {found.gpu_memory_bytes / 1e9:.0f} GB" if found.gpu_memory_bytes else ""
        rows.append(["  device", f"{found.device}{memory}; trains in {found.precision}"])
    if found.versions:
        rows.append(["  versions", ", ".join(f"{name} {version or '-'}" for name, version in found.versions.items())])
    if found.cache_bytes is not None and found.free_disk_bytes is not None:
        sizes = f"{found.cache_bytes / 1e9:.2f} GB used, {found.free_disk_bytes / 1e9:.0f} GB free"
        rows.append(["  cache", f"{found.cache}: {sizes}"])
    if found.difference_from_cpu is not None:
        trained, predicted = found.training_sentences_per_second, found.predicting_sentences_per_second
        rows.append(["  answers", f"within {found.difference_from_cpu:.2g} standard deviations of the CPU's in fp32"])
        rows.append(["  sentences/s", f"{trained:,.0f} trained and {predicted:,.0f} predicted (a tiny model)"])
    print_table(rows)


def doctor(address: options.Address = None, as_json: options.Json = False) -> None:
    """Show what this machine, or each node of a cluster, would compute on, and check that it computes rightly."""
    if address:
        from qe_ray.cluster.runtime.doctor import examine_cluster

        nodes = examine_cluster(address)
    else:
        from qe_ray.doctor.examination import examine

        nodes = [examine({})]
    if as_json:
        print_json({"nodes": [found.as_json() for found in nodes]})
    for found in () if as_json else nodes:
        _print_findings(found)
    raise typer.Exit(int(any(found.problems for found in nodes)))
