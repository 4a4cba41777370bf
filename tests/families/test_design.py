"""The basis that data are drawn in depends on the design, and not on how a processor rounds."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import hadamard

from sure_dist.families.base import Problem
from sure_dist.families.catalogue import family_class
from sure_dist.families.design import Design
from tests.stores import ROOT

ONE_HOT = np.column_stack([np.ones(40), np.eye(8).repeat(5, axis=0)])
DESIGNS = {
    "one-hot": ONE_HOT,
    "dummies": ONE_HOT[:, :-1],
    "wide": ONE_HOT[::5],
    "two factors": np.array([[1, *np.eye(3)[a], *np.eye(4)[b]] for a in range(3) for b in range(4)] * 2),
    "equicorrelated": hadamard(16)[:, :8] @ (np.eye(8) + 1),
}
FAMILIES = {"shrinkage": {}, "ridge": {}, "nested_subsets": {}, "best_subset": {}, "subsets": {"models": [[2], [2, 4]]}}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("design", DESIGNS)
def test_the_last_bits_of_a_design_do_not_turn_its_basis(design, family):
    x, rng = DESIGNS[design], np.random.default_rng(0)
    copies = [x, *(x * (1 + 2e-16 * rng.integers(-1, 2, x.shape)) for _ in range(4))]
    bases = [family_class(family)(Problem(len(x), design=Design.of(c)), **FAMILIES[family]).basis for c in copies]
    np.testing.assert_allclose(bases[0].T @ bases[0], np.eye(np.linalg.matrix_rank(x)), atol=1e-12)
    np.testing.assert_allclose(bases[0] @ (bases[0].T @ x), x, atol=1e-12)
    for basis in bases[1:]:
        np.testing.assert_allclose(basis, bases[0], atol=1e-11)


SIMULATE = """
import sys, numpy as np
from tests.simulate import simulate
given = {"design_file": "x.npy", "signal": "weak_sparsity", "bootstrap_draws": 16, "folder": sys.argv[1]}
found = [simulate(50, family=name, **given) for name in ("ridge", "shrinkage", "nested_subsets")]
np.save(sys.argv[2], [column for values in found for column in values.values()])
"""


@pytest.mark.slow
@pytest.mark.skipif(not np._core._multiarray_umath.__cpu_features__.get("AVX512_SKX"), reason="needs AVX-512")
def test_two_blas_kernels_give_the_same_values_on_a_one_hot_design(tmp_path):
    np.save(tmp_path / "x.npy", ONE_HOT)
    for kernel in ("Haswell", "SkylakeX"):
        command = [sys.executable, "-c", SIMULATE, tmp_path, tmp_path / kernel]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"OPENBLAS_CORETYPE": kernel}, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "Haswell.npy"), np.load(tmp_path / "SkylakeX.npy"), 1e-9, 1e-9)
