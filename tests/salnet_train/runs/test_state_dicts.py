"""Reading the files that `torch.save` writes."""

import pytest
import torch

from salnet_train.runs.state_dicts import read_state_dict


@pytest.mark.parametrize("use_zip_format", [False, True])
def test_read_state_dict_restores_contiguous_strided_and_scalar_tensors(tmp_path, use_zip_format):
    matrix = torch.arange(20.0).view(4, 5)
    expected = {"matrix": matrix, "view": matrix[1:, ::2].T, "count": torch.tensor(7)}
    torch.save(expected, tmp_path / "state.pkl", _use_new_zipfile_serialization=use_zip_format)

    torch.testing.assert_close(read_state_dict(tmp_path / "state.pkl"), expected, rtol=0, atol=0)


def test_read_state_dict_with_lazily_negated_tensor_raises_type_error(tmp_path):
    # This tensor equals -2, but is stored as 2 with a flag. Ignoring the flag would flip its sign.
    state = {"negated": torch.tensor([1 + 2j]).conj().imag}
    torch.save(state, tmp_path / "state.pkl", _use_new_zipfile_serialization=False)

    with pytest.raises(TypeError):
        read_state_dict(tmp_path / "state.pkl")
