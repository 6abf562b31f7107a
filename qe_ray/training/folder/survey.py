"""What one pass over a split shows."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from qe_ray.data.labelling import needs_links
from qe_ray.data.segment import Segment
from qe_ray.metrics.layouts import unfolded
from qe_ray.tasks import EOS_TAGS, TASKS

_SAMPLE_ROWS = 200
_LABELS = (*TASKS, EOS_TAGS)


def _columns(segment: Segment) -> dict[str, Any]:
    text = {"src": segment.src_tokens, "mt": segment.mt_tokens, "pe": segment.post_edit, "ppe": segment.pseudo_pes}
    return text | {"pair": segment.pair} | {f"{task} labels": segment.labels.get(task) for task in _LABELS}


class Survey:
    def __init__(self, segments: Iterable[Segment]) -> None:
        self.rows = self.longest_words = self.needing_links = 0
        self.labelled: Counter[str] = Counter()
        # The first rows of each pair.
        self.samples: dict[str, list[Segment]] = {}
        hashes: dict[str, Any] = {}
        given: set[str] = set()
        for segment in segments:
            for name, value in _columns(segment).items():
                # The bytes of the whole column as one JSON list, which is what format 1 hashed.
                text = "null" if value is None else json.dumps(value)
                hashes.setdefault(name, hashlib.sha256()).update(f"{', ' if self.rows else '['}{text}".encode())
            given.update(segment.labels)
            self.rows += 1
            self.longest_words = max(self.longest_words, len(segment.src_tokens) + len(segment.mt_tokens))
            self.needing_links += needs_links(segment)
            self.labelled.update(unfolded(segment.labels).keys())
            if len(sample := self.samples.setdefault(str(segment.pair), [])) < _SAMPLE_ROWS:
                sample.append(segment)
        for digest in hashes.values():
            digest.update(b"]")
        absent = {f"{task} labels" for task in _LABELS if task not in given} | (
            {"pair"} if len(self.samples) < 2 else set()
        )
        self.digests = {name: digest.hexdigest()[:16] for name, digest in hashes.items() if name not in absent}
