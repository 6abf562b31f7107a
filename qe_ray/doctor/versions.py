"""The versions that must agree between a driver and its workers."""

import platform
from collections.abc import Mapping
from importlib import metadata

# What a worker imports. qe-ray itself is sent to it.
NODE_PACKAGES = (
    *("torch", "transformers", "numpy", "scipy", "pyarrow", "safetensors", "sentencepiece"),
    *("sacrebleu", "sacremoses", "jieba", "icu4py", "PyYAML", "filelock"),
)


def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {"Python": platform.python_version()}
    for package in NODE_PACKAGES:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            found[package] = None
    return found


def minor_versions() -> dict[str, str | None]:
    return {package: version and ".".join(version.split(".")[:2]) for package, version in versions().items()}


def version_problems(expected: Mapping[str, str | None]) -> list[str]:
    return [
        f"has {f'{package} {version}' if version else f'no {package}'}, but the driver has {expected[package]}"
        for package, version in minor_versions().items()
        if package in expected and version != expected[package]
    ]
