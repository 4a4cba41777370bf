"""Users' copies of built-in families, and a few that have no built-in twin."""

import numpy as np


class Shrinkage:
    s_range = (0, np.inf)
    smooth = True
    linear = True

    def estimate(self, y, s):
        return y / (1 + s)

    def df(self, y, s):
        return y.shape[1] / (1 + s)


class Share(Shrinkage):
    """The same estimators, on a finite range that runs the other way."""

    s_range = (0, 1)

    def estimate(self, y, s):
        return s * y

    def df(self, y, s):
        return s * y.shape[1]


class NanAtInfinity(Shrinkage):
    def estimate(self, y, s):
        return y - s / (1 + s) * y


class Tiny(Shrinkage):
    """The same, with s in absurd units."""

    def estimate(self, y, s):
        return y / (1 + 1e40 * s)

    def df(self, y, s):
        return y.shape[1] / (1 + 1e40 * s)


class WholeLine(Shrinkage):
    s_range = (-np.inf, np.inf)

    def estimate(self, y, s):
        return y / (1 + np.exp(s))

    def df(self, y, s):
        return y.shape[1] / (1 + np.exp(s))


class Soft:
    s_range = (0, np.inf)

    def estimate(self, y, s):
        return y - np.clip(y, -s, s)

    def df(self, y, s):
        return (np.abs(y) > s).sum(axis=-1)


class Garrote(Soft):
    def estimate(self, y, s):
        return np.where(np.abs(y) > s, y - s**2 / y, 0)

    def df(self, y, s):
        return np.where(np.abs(y) > s, 1 + s**2 / y**2, 0).sum(axis=-1)


class HardWithoutJumps:
    """Its df leaves out the jumps, so no fixed s gives a control variate."""

    s_grid = (3.5, 4, 4.5)

    def estimate(self, y, s):
        return y * (np.abs(y) > s)

    def df(self, y, s):
        return (np.abs(y) > s).sum(axis=-1)


class Ridge(Shrinkage):
    def __init__(self, x):
        self.u, d, _ = np.linalg.svd(x, full_matrices=False)
        self.d2 = d**2

    def estimate(self, y, s):
        return (y @ self.u * (self.d2 / (self.d2 + s))) @ self.u.T

    def df(self, y, s):
        return (self.d2 / (self.d2 + s)).sum(axis=-1)


class Heteroskedastic(Shrinkage):
    def __init__(self, sigmas):
        self.variances = sigmas**2

    def estimate(self, y, s):
        return y / (1 + self.variances * s)

    def df(self, y, s):
        return (1 / (1 + self.variances * s)).sum(axis=-1)


class Nested:
    linear = True

    def __init__(self, x):
        self.q = np.linalg.qr(x)[0]
        self.s_grid = range(x.shape[1] + 1)

    def estimate(self, y, s):
        return y @ self.q[:, :s] @ self.q[:, :s].T

    def df(self, y, s):
        return s


class SmoothHard:
    """Drops values below about √s. Its df rises and falls with s, so one small value can make a dip near s = 0."""

    s_range = (0, np.inf)
    smooth = True

    def estimate(self, y, s):
        return y * (1 - np.exp(-y * y / s))

    def df(self, y, s):
        return (1 - np.exp(-y * y / s) * (1 - 2 * y * y / s)).sum(axis=-1)


class Sharper(SmoothHard):
    """The same with a steeper step, so that its dips are narrower than the gaps between knots."""

    def estimate(self, y, s):
        return y * (1 - np.exp(-np.square(np.square(np.square(y / s)))))

    def df(self, y, s):
        u = np.minimum(np.square(np.square(np.square(y / s))), 1e3)
        return (1 - np.exp(-u) * (1 - 8 * u)).sum(axis=-1)


class Mirrored(SmoothHard):
    """The same with 1/s for s, so that those dips are towards infinity. It does not say that it is smooth."""

    smooth = False

    def estimate(self, y, s):
        return super().estimate(y, 1 / s)

    def df(self, y, s):
        return super().df(y, 1 / s)


class Rational(SmoothHard):
    """A gentler rule of that kind, whose curves are nearly always predicted."""

    def estimate(self, y, s):
        return y * y * y / (y * y + s)

    def df(self, y, s):
        return (y * y * (y * y + 3 * s) / (y * y + s) ** 2).sum(axis=-1)


class Spike(SmoothHard):
    """A spike-and-slab posterior mean at prior odds s. Its df falls with s on noise, but rises for an outlier."""

    def estimate(self, y, s):
        return 0.9 * y / (1 + np.exp(np.log(s) - 0.45 * y * y))

    def df(self, y, s):
        p = 1 / (1 + np.exp(np.log(s) - 0.45 * y * y))
        return (0.9 * p + 0.81 * y * y * p * (1 - p)).sum(axis=-1)


class SmallJump(Shrinkage):
    """Its df falls by 0.01 at one s, on a slope that is far steeper."""

    def df(self, y, s):
        return super().df(y, s) - 0.01 * (s > 1.37)


class Pinsker:
    """Weights (1 - s·i)₊. SURE has a kink wherever one reaches 0, and often a minimum between two kinks."""

    s_range = (0, 1)

    def __init__(self, n):
        self.index = np.arange(1, n + 1)

    def estimate(self, y, s):
        return y * np.maximum(1 - s * self.index, 0)

    def df(self, y, s):
        return np.maximum(1 - s * self.index, 0).sum(axis=-1)


class Tanh:
    """Smooth and not linear: values below about s are shrunk most."""

    s_range = (0, np.inf)
    smooth = True

    def estimate(self, y, s):
        return y - s * np.tanh(y / s)

    def df(self, y, s):
        return (np.tanh(y / s) ** 2).sum(axis=-1)


class Unrelated(Shrinkage):
    """Its df turns on a value that the estimate treats like any other, so no estimate gives it away."""

    linear = False

    def df(self, y, s):
        return y.shape[1] / (1 + s) + np.sin(5 * y[:, :1]) * s / (1 + s) ** 2


class GaussianFilter:
    """Weights exp(-(s·i)²). They vanish long before s is infinite, so SURE is level there, often just past a dip."""

    s_range = (0, np.inf)
    smooth = True

    def weights(self, y, s):
        return np.exp(-((s * np.arange(1, y.shape[1] + 1)) ** 2))

    def estimate(self, y, s):
        return y * self.weights(y, s)

    def df(self, y, s):
        return self.weights(y, s).sum(axis=-1)


class SoftLeading(Soft):
    """Thresholds the first five values at 1.5 or more, and drops the rest. About half of null rows show no jump."""

    s_range = (1.5, 4)

    def estimate(self, y, s):
        return np.pad(super().estimate(y[:, :5], s), ((0, 0), (0, y.shape[1] - 5)))

    def df(self, y, s):
        return super().df(y[:, :5], s)


class HardAtCp:
    """Hard thresholding at √2, which is charged only its number of nonzeros."""

    s_grid = (2**0.5,)

    def estimate(self, y, s):
        return y * (abs(y) > s)

    def df(self, y, s):
        return (abs(y) > s).sum(axis=-1)


class RidgeWithIntercept(Ridge):
    """Its df leaves out the intercept."""

    def __init__(self, x):
        super().__init__(x - x.mean(axis=0))

    def estimate(self, y, s):
        return y.mean(axis=-1, keepdims=True) + super().estimate(y, s)


class RidgeWithCountedIntercept(RidgeWithIntercept):
    def df(self, y, s):
        return 1 + super().df(y, s)
