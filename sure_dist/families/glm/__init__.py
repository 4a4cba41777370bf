"""Nested logistic and Poisson regressions, chosen by one of Efron's Q measures plus an estimate of its optimism.

Data sets travel in packs, one to a lane, so a vector of n values is an array of shape (n, WIDTH). What is computed for
a lane never depends, even in its last bit, on the other lanes.
"""
