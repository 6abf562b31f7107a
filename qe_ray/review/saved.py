"""A threshold as `threshold` saves it. It holds for one model, since each has its own scale of risk."""

import json
from typing import Any

from qe_ray.errors import InputError
from qe_ray.model.builtin import StoredEnsemble
from qe_ray.storage import Location


def provenance(name: str, stored: StoredEnsemble, with_glossary: bool) -> dict[str, Any]:
    return {"model": name, "model_digest": stored.manifest.digest, "glossary": with_glossary}


def read_threshold(file: Location, stored: StoredEnsemble, with_glossary: bool) -> float:
    option = f"--skip-below {file}"
    if not file.is_file():
        raise InputError(f"{option}: neither a number, such as 0.2, nor a file with the JSON of `qe-ray threshold`")
    try:
        saved = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{option}: not valid JSON ({error}); save it with `qe-ray threshold --json`") from error
    if not isinstance(saved, dict) or not {"threshold", "model_digest"} <= saved.keys():
        raise InputError(f"{option}: names no threshold and model; save it with `qe-ray threshold --json`")
    if saved["model_digest"] != stored.manifest.digest:
        raise InputError(
            f"{option}: was found for another model, or other weights ({saved.get('model')!s:.200}); "
            "run `qe-ray threshold` again with this one"
        )
    if (threshold := saved["threshold"]) is None:
        raise InputError(f"{option}: says that no threshold is safe, so every segment needs review")
    if type(threshold) not in (int, float):
        raise InputError(f"{option}: its threshold {threshold!r:.40} is not a number")
    if saved.get("glossary") and not with_glossary:
        raise InputError(f"{option}: holds only where wrong terms raise the risk; pass the same --glossary")
    return float(threshold)


def refuse_other_json(out: Location) -> None:
    """A resource file or a setting may have the name that was typed."""
    if out.is_file() and out.size() and b'"miss_rate_high"' not in out.read_bytes():
        raise InputError(f"--out {out}: holds something else than a threshold; delete it, or choose another --out")
