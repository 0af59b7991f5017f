"""The matrices of Winograd's convolution F(4×4, 3×3), as described by Lavin and Gray (2016).

The algorithm computes a 4×4 output tile y from a 6×6 input tile x and a 3×3 filter w:

    y = Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A

G (6×3) and Bᵀ (6×6) transform the filter and the input to 6×6 matrices, ⊙ multiplies those element
by element, and Aᵀ (4×6) transforms the product to the output. That takes 36 multiplications for
each pair of an input and an output channel, where a direct convolution takes 144. The transforms
run once for each channel, not for each pair, so they add little time.

The matrices come from polynomial multiplication: the operands are evaluated at six points, and the
product is interpolated from the products of those values. The points are 0, ±P, ±Q and infinity,
in that order, with P = √½ and Q = √2. These values cause less rounding error than the usual P = 1
and Q = 2.

Each `apply_matrix_*` function multiplies one row or column of a tile by its matrix. The points P
and -P share their terms of even and of odd degree, which are computed once, as `even_p` and
`odd_p`. `even_q` and `odd_q` are the terms for ±Q. The constants 0.5, 2 and 2.5 are P², Q² and
P² + Q².
"""

import numpy as np

from salnet_train.backends.cpu.jit import jit_inline
from salnet_train.backends.cpu.vectors import Vector

OUTPUT_TILE_SIZE = 4
INPUT_TILE_SIZE = 6
TILE_ELEMENT_COUNT = INPUT_TILE_SIZE**2
_P = 0.5**0.5
_Q = 2**0.5

TileLine = tuple[Vector, ...]  # One row or column of a tile.


def compute_filter_transform() -> np.ndarray:
    """Return the (36, 9) matrix that applies Winograd's filter transform to a flattened filter.

    The transform of a 3×3 filter w is G w Gᵀ, so the matrix is the Kronecker product G ⊗ G. Each
    row of the 6×3 matrix G evaluates a polynomial at one of the points 0, ±P, ±Q and infinity.
    """
    points = np.array([0, _P, -_P, _Q, -_Q])
    # Each Lagrange denominator is the product of one point's differences from the other points.
    # The identity matrix replaces the point's difference from itself with 1.
    denominators = (points[:, None] - points + np.eye(len(points))).prod(axis=1)
    finite_point_rows = np.vander(points, 3, increasing=True) / denominators[:, None]
    infinity_row = [0, 0, 1]
    matrix_g = np.vstack([finite_point_rows, infinity_row])
    return np.kron(matrix_g, matrix_g).astype(np.float32)


def compute_input_transform() -> np.ndarray:
    """Return the (36, 36) matrix Bᵀ ⊗ Bᵀ, which transforms a flattened input tile."""
    matrix = np.array(apply_matrix_b_transposed.py_func(np.eye(INPUT_TILE_SIZE)))
    return np.kron(matrix, matrix).astype(np.float32)


def compute_output_transform() -> np.ndarray:
    """Return the (16, 36) matrix Aᵀ ⊗ Aᵀ, which gives a flattened output tile."""
    matrix = np.array(apply_matrix_a_transposed.py_func(np.eye(INPUT_TILE_SIZE)))
    return np.kron(matrix, matrix).astype(np.float32)


@jit_inline
def apply_matrix_b_transposed(line: TileLine) -> TileLine:
    """Return the product Bᵀ @ `line`, the input transform of one row or column of a tile.

    `even_p` and `odd_p` are the terms of even and odd degree that the interpolation points ±P
    share, and `even_q` and `odd_q` are the terms for ±Q. The literals 0.5 and 2 are P² and Q².
    """
    even_p = line[4] - 2 * line[2]
    odd_p = line[3] - 2 * line[1]
    even_q = line[4] - 0.5 * line[2]
    odd_q = line[3] - 0.5 * line[1]
    return (
        line[0] + line[4] - 2.5 * line[2],
        even_p + _P * odd_p,
        even_p - _P * odd_p,
        even_q + _Q * odd_q,
        even_q - _Q * odd_q,
        line[1] + line[5] - 2.5 * line[3],
    )


@jit_inline
def apply_matrix_b(line: TileLine) -> TileLine:
    """Return the product B @ `line`, the backward pass of the input transform.

    `even_p` and `odd_p` are the terms of even and odd degree that the interpolation points ±P
    share, and `even_q` and `odd_q` are the terms for ±Q. The literals 0.5 and 2 are P² and Q².
    """
    even_p = line[1] + line[2]
    odd_p = _P * (line[1] - line[2])
    even_q = line[3] + line[4]
    odd_q = _Q * (line[3] - line[4])
    return (
        line[0],
        line[5] - 2 * odd_p - 0.5 * odd_q,
        -2.5 * line[0] - 2 * even_p - 0.5 * even_q,
        odd_p + odd_q - 2.5 * line[5],
        line[0] + even_p + even_q,
        line[5],
    )


@jit_inline
def apply_matrix_a_transposed(line: TileLine) -> TileLine:
    """Return the product Aᵀ @ `line`, the output transform from six values to four values.

    `even_p` and `odd_p` are the terms of even and odd degree that the interpolation points ±P
    share, and `even_q` and `odd_q` are the terms for ±Q. The literals 0.5 and 2 are P² and Q².
    """
    even_p = line[1] + line[2]
    odd_p = _P * (line[1] - line[2])
    even_q = line[3] + line[4]
    odd_q = _Q * (line[3] - line[4])
    return (
        line[0] + even_p + even_q,
        odd_p + odd_q,
        0.5 * even_p + 2 * even_q,
        line[5] + 0.5 * odd_p + 2 * odd_q,
    )


@jit_inline
def apply_matrix_a(line: TileLine) -> TileLine:
    """Return the product A @ `line[:4]`, the backward pass of the output transform.

    `even_p` and `odd_p` are the terms of even and odd degree that the interpolation points ±P
    share, and `even_q` and `odd_q` are the terms for ±Q. The literals 0.5 and 2 are P² and Q².
    """
    even_p = line[0] + 0.5 * line[2]
    odd_p = line[1] + 0.5 * line[3]
    even_q = line[0] + 2 * line[2]
    odd_q = line[1] + 2 * line[3]
    return (
        line[0],
        even_p + _P * odd_p,
        even_p - _P * odd_p,
        even_q + _Q * odd_q,
        even_q - _Q * odd_q,
        line[3],
    )
