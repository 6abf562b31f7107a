"""TICO-19: a translation memory for each language, with the same English sentences in each."""

import html
from xml.etree import ElementTree

from qe_ray.data.rated.rows import Reading, Translation


def read(reading: Reading, memory: bytes, pair: str) -> None:
    """`memory` has passed its checksum, so it needs none of the guards that users' XML gets."""
    for unit in ElementTree.fromstring(memory).iter("tu"):
        # A few signs are escaped twice.
        source, target = (html.unescape("".join(segment.itertext())) for segment in unit.iter("seg"))
        if source == target:
            reading.faults[pair, "sentences left out, since they were not translated"] += 1
            continue
        doc = unit.attrib["tuid"].partition(":")[0]
        reading.translations.append(
            Translation(lp=pair, doc=doc, system="reference", src=source, mt=target, human=True)
        )
