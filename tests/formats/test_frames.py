import numpy as np
import pyarrow as pa
import pytest

from qe_ray.errors import InputError
from qe_ray.formats.frames import as_arrow, is_frame

ROWS = [
    {"src": "a", "lp": "en-de", "da": 0.5, "each": [1.0, 2.0]},
    {"src": "b", "lp": None, "da": None, "each": [3.0]},
]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


def from_pandas():
    pandas = pytest.importorskip("pandas")
    each = [np.array([1.0, 2.0]), np.array([3.0])]
    columns = {"src": ["a", "b"], "lp": pandas.Categorical(["en-de", None]), "da": [0.5, np.nan], "each": each}
    return pandas.DataFrame(columns, index=[7, 3])


def from_datasets():
    backwards = {name: column[::-1] for name, column in COLUMNS.items()}
    return pytest.importorskip("datasets").Dataset.from_dict(backwards).select([1, 0]).with_format("numpy")


@pytest.mark.parametrize(
    "make",
    [
        from_pandas,
        lambda: from_pandas().convert_dtypes(),
        from_datasets,
        lambda: pa.table(COLUMNS | {"lp": pa.array(COLUMNS["lp"]).dictionary_encode()}),
        lambda: pa.record_batch(COLUMNS),
        lambda: COLUMNS | {"src": np.array(["a", "b"]), "da": (np.float32(0.5), float("nan"))},
    ],
)
def test_every_kind_of_frame_gives_the_same_rows(make):
    assert is_frame(frame := make())
    assert as_arrow(frame).to_pylist() == ROWS


@pytest.mark.parametrize("value", [ROWS, ROWS[0], {}, "data/dev", {"train": pa.table(COLUMNS)}, {"train": COLUMNS}])
def test_rows_paths_and_named_splits_are_not_frames(value):
    assert not is_frame(value)


def test_a_number_among_sentences_is_text():
    assert as_arrow({"mt": ["Haus", 42, float("nan")]})["mt"].to_pylist() == ["Haus", "42", None]


def test_uneven_columns_are_refused():
    with pytest.raises(InputError, match="src has 2, mt has 1"):
        as_arrow({"src": ["a", "b"], "mt": ["c"]})
