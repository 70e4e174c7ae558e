import numpy as np
import pytest

from pilz.learn.calibration import calibrate


def test_calibration_undoes_a_known_distortion():
    rng = np.random.default_rng(0)
    truth = rng.normal(-2, 1.5, 100_000)
    label = (rng.random(len(truth)) < 1 / (1 + np.exp(-truth))).astype(np.int64)
    found = calibrate((2 * truth + 1)[:, None], label, np.ones(len(truth)))
    assert (found.slope, *found.shifts) == pytest.approx((0.5, -0.5), abs=0.03)
