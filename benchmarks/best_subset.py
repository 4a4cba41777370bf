"""The exact minimum of Cp over all subsets, against R's leaps (Debian's r-cran-leaps).

leaps gets every help that keeps it exact, free of charge: data already reduced to p + 1 rows, its inner routines in
place of ``regsubsets``, a cap on the size from the known minimum, and the faster of two orders of the columns.
"""

import io
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, cpu_seconds, ratio
from sure_dist.families.base import Problem
from sure_dist.families.design import Design
from sure_dist.families.subsets import BestSubset
from sure_dist.studies.excess_optimism.designs import gaussian_design

N = 100
DATA_SETS = {10: 400, 20: 100, 30: 3}
SIGNALS = {
    "null": lambda p: np.zeros(p),
    "sparse": lambda p: 6.0 * (np.arange(p) % 5 == 0),
    "dense": lambda p: np.full(p, 4.0),
}

# Prints, for each order of the columns, the processor seconds and then the minimum for each data set.
LEAPS = """
paths <- commandArgs(TRUE)
x <- as.matrix(read.table(paths[1])); ys <- as.matrix(read.table(paths[2])); caps <- scan(paths[3], quiet = TRUE)
setup <- leaps:::leaps.setup; exhaustive <- leaps:::leaps.exhaustive
errors <- sqrt(diag(chol2inv(chol(crossprod(x)))))
for (sorted in c(FALSE, TRUE)) {
  xs <- lapply(seq_along(caps), function(i) if (sorted) x[, order(-abs(qr.solve(x, ys[i, ]) / errors))] else x)
  minimum <- function(i) {
    fit <- exhaustive(setup(xs[[i]], ys[i, ], nbest = 1, nvmax = caps[i], intercept = FALSE), really.big = TRUE)
    min(sum(ys[i, ]^2), fit$ress[, 1] + 2 * seq_len(nrow(fit$ress)))
  }
  minimum(1); minimum(1)
  seconds <- system.time(minima <- vapply(seq_along(caps), minimum, 0))
  cat(format(c(seconds[[1]] + seconds[[2]], minima), digits = 15), "\\n")
}
"""


def rows() -> Iterator[Row]:
    if not has_leaps():
        yield Row("NOT COMPARED: R or its package leaps is missing", 0, "× leaps", 2, detail="Install r-cran-leaps.")
        return
    rng = np.random.default_rng(0)
    for (p, count), correlation, signal in product(DATA_SETS.items(), (0.2, 0.9), SIGNALS):
        design = Design.of(gaussian_design(N, p, correlation, seed=0))
        family = BestSubset(Problem(N, design=design))
        x = family.basis.T @ design.matrix
        y = x @ SIGNALS[signal](p) + rng.standard_normal((count, p))
        fit = family.tune(y)
        minima = ((y - fit.estimate) ** 2).sum(axis=1) + 2 * fit.df
        seconds, their_minima = run_leaps(x, y, np.clip(minima // 2, 2, p))
        case = f"p = {p}, correlation {correlation}, {signal}, {count} data sets"
        np.testing.assert_allclose(their_minima, np.broadcast_to(minima, their_minima.shape), atol=1e-7, err_msg=case)
        yield ratio(case, ours=cpu_seconds(partial(family.tune, y)), theirs=seconds, target=2, peer="leaps")


def has_leaps():
    command = ["Rscript", "-e", "library(leaps)"]
    return shutil.which("Rscript") and subprocess.run(command, capture_output=True).returncode == 0


def run_leaps(x, y, caps):
    """The seconds of the faster order, and the minima that each order found."""
    with tempfile.TemporaryDirectory() as folder:
        script, *paths = (Path(folder, name) for name in ("leaps.R", "x", "y", "caps"))
        script.write_text(LEAPS)
        # The row of zeros changes no sum of squares. leaps wants more rows than columns.
        for path, values in zip(paths, (np.pad(x, ((0, 1), (0, 0))), np.pad(y, ((0, 0), (0, 1))), caps), strict=True):
            np.savetxt(path, values)
        printed = subprocess.run(["Rscript", script, *paths], check=True, stdout=subprocess.PIPE, text=True).stdout
    table = np.loadtxt(io.StringIO(printed))
    return float(table[:, 0].min()), table[:, 1:]
