import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from safetensors.numpy import load_file

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import StepSeries, read_features, write_features
from scmm.pipeline.artifacts.steps import HalfSteps

IDS, PRESENT = ["a", "b", "c"], np.array([True, False, True])
ROWS = [np.array([[1.0, 2**40], [3, -(2**38)]]), None, np.array([[5.0, 2**-40]])]


def write(path, folds):
    steps = [[None if row is None else HalfSteps.of(row) for row in fold] for fold in folds]
    write_features(path, IDS, PRESENT, 4, [[np.ones((3, 4))]] * len(folds), StepSeries(2, steps, appended=2))


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements={"allow_nan": False, "allow_infinity": False}))
def test_any_finite_column_keeps_three_digits_of_its_peak(steps):
    restored = HalfSteps.from_bytes(HalfSteps.of(steps).to_bytes()).in_float32()
    assert (abs(restored - steps.astype(float)) <= abs(steps.astype(float)).max(0) / 2**11).all()


@given(st.lists(st.integers(0, 2), max_size=5), st.integers(0, 1))
def test_rows_are_read_in_any_order_from_any_fold(tmp_path_factory, rows, fold):
    folds = [ROWS, [ROWS[2], None, np.vstack([ROWS[0]] * 3)]]
    write(path := tmp_path_factory.getbasetemp() / "steps.safetensors", folds)
    expected = np.vstack([np.empty((0, 2)), *(folds[fold][row] for row in rows if row != 1)])
    np.testing.assert_array_equal(read_features(path, IDS, fold).steps.read(np.array(rows, int)), expected)


def test_safetensors_itself_reads_the_file(tmp_path):
    write(tmp_path / "a", [ROWS])
    tensors = load_file(tmp_path / "a")
    assert tensors["steps"].dtype == np.float16 and tensors["lengths"].tolist() == [2, 0, 1]
    steps = tensors["steps"] * 2.0 ** tensors["exponents"].repeat(tensors["lengths"], axis=0)
    np.testing.assert_array_equal(steps, np.vstack(ROWS[::2]))
    assert read_features(tmp_path / "a", IDS).appended == 2


def test_a_file_that_was_replaced_or_cut_off_is_not_misread(tmp_path):
    write(path := tmp_path / "a", [ROWS])
    steps = read_features(path, IDS).steps
    write(path, [ROWS, ROWS])
    with pytest.raises(ScmmError, match="has changed"):
        steps.read(np.array([0]))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ScmmError, match="damaged"):
        read_features(path, IDS)
