"""WMT26's JSON Lines: a line for each source, with every system's translation."""

from typing import Any

from qe_ray.errors import CellError
from qe_ray.formats.columns import plain_name
from qe_ray.formats.shared_tasks.common import converted, plain_table
from qe_ray.formats.tables import Table
from qe_ray.storage import Location

KEYS = ("item_id", "system")
RECOGNISED_BY = {"item_id", "hyps"}
_OWN = (*KEYS, "source_lang", "target_lang", "src", "mt")
_JOINT = "_###_"


def _languages(item_id: Any) -> list[str]:
    parts = item_id.split(_JOINT) if isinstance(item_id, str) else []
    if len(parts) < 3:
        raise CellError("item_id", f"item_id {item_id!r:.60} must start with SET{_JOINT}SOURCE{_JOINT}TARGET")
    return parts[1:3]


def open_input(file: Location, encoding: str) -> Table:
    """Any other key whose value is an object, such as `errors` or `da`, has a value for each system."""
    table = plain_table(file, encoding, RECOGNISED_BY)
    others = [name for name in map(plain_name, table.header) if name not in (*_OWN, "hyps")]

    def convert(item: dict[str, Any]) -> list[dict[str, Any]]:
        item_id, translations = item.get("item_id"), item.get("hyps")
        source_language, target_language = _languages(item_id)
        if not isinstance(translations, dict):
            raise CellError("hyps", f"hyps must be an object of systems and their text, not {translations!r:.40}")
        rows = []
        for system, mt in translations.items():
            own = (item_id, system, source_language, target_language, item.get("src"), mt)
            rows.append(dict(zip(_OWN, own, strict=True)))
            for name in others:
                value = item.get(name)
                by_system = isinstance(value, dict) and value.keys() <= translations.keys()
                rows[-1][name] = item[name].get(system) if by_system else value
        return rows

    return Table([*_OWN, *others], converted(file, table.rows, convert), raw=True, resolved=True)
