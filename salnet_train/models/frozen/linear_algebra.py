"""Matrix operations that also work during an ONNX export. ONNX has no matrix decompositions."""

import torch
from torch import Tensor

# This many steps of the Newton–Schulz iteration converge for a condition number of up to 1e8.
_INVERSION_STEPS = 32


def solve_linear_system(matrix: Tensor, right_sides: Tensor) -> Tensor:
    """Return `matrix`⁻¹ @ `right_sides`, for a symmetric and positive definite `matrix`."""
    if not torch.compiler.is_exporting():
        return torch.linalg.solve(matrix, right_sides)
    matrix = matrix.double()
    inverse = torch.eye(len(matrix), dtype=matrix.dtype) / matrix.square().sum().sqrt()
    for _ in range(_INVERSION_STEPS):
        inverse = 2 * inverse - inverse @ matrix @ inverse
    return (inverse @ right_sides.double()).float()


def make_positive_definite(matrix: Tensor, min_shift: float) -> Tensor:
    """Add at least `min_shift` to the diagonal of the symmetric `matrix`.

    The shift is larger if `matrix` has an eigenvalue below −`min_shift` / 2. An export always uses
    `min_shift`, which is enough for the small matrices of an episode.
    """
    identity = torch.eye(len(matrix), device=matrix.device)
    if torch.compiler.is_exporting():
        return matrix + min_shift * identity
    return matrix + (-2 * torch.linalg.eigvalsh(matrix)[0]).clamp(min=min_shift) * identity
