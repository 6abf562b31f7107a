import pytest
from support.common import write_table
from support.runs import as_tables, prepared

from qe_ray.errors import InputError


@pytest.mark.parametrize("blank_in", ["train", "test"])
def test_a_blank_pseudo_pe_is_translated_or_else_named(blank_in, space, data, predictor_path, tmp_path):
    (folder := tmp_path / "data").mkdir()
    for split, columns in as_tables(data, "train", "dev", "test").items():
        rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        if split == blank_in:
            rows[2]["ppe"] = ""
        write_table(folder / f"{split}.jsonl", rows)
    with pytest.raises(InputError, match=f"{blank_in}, line 3: the pseudo-PE is missing"):
        prepared(space, [], folder, tmp_path / "run")
    model = str(predictor_path("marian"))
    assert prepared(space, [f"pseudo_pe_model={model}"], folder, tmp_path / "run").translator == model
