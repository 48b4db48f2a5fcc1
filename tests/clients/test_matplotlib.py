import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import dualarray as xp


def pixels(x):
    figure = Figure((3, 2), dpi=50)
    lines, image = figure.subplots(2)
    lines.plot(x, x**2)
    lines.scatter(x, x, c=x)
    lines.bar(x, x / 2, 0.1)
    lines.errorbar(x, x, x / 4)
    lines.hist(x)
    lines.axhline(x[1])
    image.imshow(x[:, None] * x)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


def test_a_plot_is_that_of_ndarrays():
    x = np.linspace(1, 2, 5)
    assert_array_equal(pixels(xp.asarray(x)), pixels(x))


def test_plotting_a_derivative_away_is_an_error_at_the_users_line():
    with pytest.raises(xp.DerivativeError, match=r"test_matplotlib\.py.*stop_gradient"):
        Figure().subplots().plot(xp.dual([1.0, 2.0], np.eye(2)))
