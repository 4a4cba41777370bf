"""Exact and limiting laws of thresholded least squares, after Pötscher and Schneider (2011).

Standard units serve throughout. Least squares has the standard error se = σξ/√n. Divided by it, the estimate is
g(W, τS), where W ~ N(m, 1) with m = θ/se, τ = √n·η, g is the rule, and S = σ̂/σ is independent of W.
"""
