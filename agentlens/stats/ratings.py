"""Bradley–Terry: the log-odds that one contestant beats another is the difference of their strengths."""

from collections.abc import Sequence
from math import log
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from agentlens.stats import logistic
from agentlens.stats.sample import Floats, Ints, Numbers

ELO_PER_LOG_ODDS = 400 / log(10)
ELO_CENTRE = 1000.0
_TIE = 5e-10  # Means of equal scores can differ by rounding.


def bradley_terry(
    a: Ints,
    b: Ints,
    a_wins: Floats,
    item: Ints,
    size: int,
    terms: Sequence[Floats] = (),
    *,
    count: Numbers = 1,
    smooth: bool = True,
) -> logistic.Fit:
    """The coefficients are `size` strengths, then one for each of the further `terms`. A tie is a half."""
    one, row = logistic.shared_rows(pair := a * size + b, *terms)
    n, width, pair = len(one), 2 + len(terms), pair[one]
    values = np.column_stack([np.ones(n), -np.ones(n), *(term[one] for term in terms)])
    columns = np.column_stack([a[one], b[one], *(np.full(n, size + at) for at in range(len(terms)))])
    design = sparse.csr_array((values.ravel(), columns.ravel(), np.arange(n + 1) * width), (n, size + len(terms)))

    def gram(weight: Floats) -> Floats:
        """Adding up each pair's weight is several times faster than a product of sparse arrays."""
        met = np.bincount(pair, weight, size * size).reshape(size, size)
        met, border = met + met.T, design.T @ (values[:, 2:] * weight[:, None])
        return np.block([[np.diag(met.sum(axis=0)) - met, border[:size]], [border.T]])

    return logistic.fit(design, a_wins, item, row, count=count, smooth=smooth, gram=gram)


def round_robin(scores: Floats) -> tuple[Ints, Ints, Floats, Ints]:
    """From scores by item, rater and contestant: each pair of contestants, and their results by item and pair.

    Those are the first one's wins, ties as halves, and the number of raters that scored both.
    """
    a, b = np.triu_indices(scores.shape[-1], 1)
    lead = scores.take(a, -1) - scores.take(b, -1)
    won, lost, met = (each.sum(axis=1, dtype=np.int32) for each in (lead > _TIE, lead < -_TIE, ~np.isnan(lead)))
    return a, b, (met + won - lost) / 2, met


def groups(a: Ints, b: Ints, size: int, connection: Literal["weak", "strong"]) -> Ints:
    """Each contestant's group. Links lead from `a` to `b`, and in a strong group from everyone to everyone."""
    return connected_components(sparse.csr_array((np.ones(len(a)), (a, b)), (size, size)), connection=connection)[1]
