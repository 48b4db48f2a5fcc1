import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import dualarray as xp

X, DIRECTION = np.random.default_rng(0).uniform(1, 2, (2, 6, 3))
COORDS = {
    "t": np.arange(6.0),
    "s": ["a", "b", "c"],
    "g": ("t", [0, 1, 0, 1, 2, 2]),
    "time": ("t", pd.date_range("2000-01-01", periods=6, freq="20D")),
}
W = xr.DataArray(np.arange(1.0, 7), dims="t", coords={"t": COORDS["t"]})


def labelled(x):
    return xr.DataArray(x, COORDS, ("t", "s"), name="u", attrs={"units": "m"})


def written(a):
    b = xr.zeros_like(a)
    b.loc[{"t": 0}] = a[1].drop_vars(["t", "g", "time"]) ** 2
    b += a * W
    return b


CASES = {
    "sum": lambda a: a.sum("t"),
    "mean": lambda a: a.mean("s"),
    "std": lambda a: a.std("t"),
    "var": lambda a: a.var("t", ddof=1),
    "max": lambda a: a.max("t"),
    "median": lambda a: a.median("t"),
    "prod": lambda a: a.prod("t"),
    "arith": lambda a: np.sin(a) * W + W / a,
    "roll_mean": lambda a: a.rolling(t=3).mean(),
    "roll_sum": lambda a: a.rolling(t=3, center=True, min_periods=1).sum(),
    "roll_std": lambda a: a.rolling(t=3).std(),
    "roll_max": lambda a: a.rolling(t=2).max(),
    "construct": lambda a: a.rolling(t=2).construct("w").dot(xr.DataArray([1.0, 2], dims="w")).dropna("t"),
    "shift": lambda a: a.shift(t=1) * a,
    "shift0": lambda a: a.shift(t=-2, fill_value=0.0),
    "roll": lambda a: a.roll(t=1) * a.data,
    "interp": lambda a: a.interp(t=[0.5, 2.2, 4.9]),
    "interp_out": lambda a: a.interp(t=[-1, 2.2]),
    "interp0": lambda a: a.interp(t=1.5),
    "interp_cubic": lambda a: a.interp(t=[0.5, 2.2], method="cubic"),
    "interp_near": lambda a: a.interp(t=[0.4, 2.2], method="nearest"),
    "interp_1d": lambda a: a.isel(s=0).interp(t=[0.5, 2.2]),
    "interp_2d": lambda a: (
        a.drop_vars(["g", "time"]).assign_coords(s=[0.0, 1, 2]).interp(t=[0.5, 2.2], s=[0.3, 1.5])
    ),
    "interp_pts": lambda a: (
        a.drop_vars(["g", "time"])
        .assign_coords(s=[0.0, 1, 2])
        .interp(t=xr.DataArray([0.5, 2.2], dims="p"), s=xr.DataArray([0.3, 1.5], dims="p"))
    ),
    "interp_like": lambda a: a.interp_like(xr.DataArray([0, 0], coords={"t": [0.5, 1.5]})),
    "wmean": lambda a: a.weighted(W).mean("t"),
    "wsum": lambda a: a.weighted(W).sum("t"),
    "wstd": lambda a: a.weighted(W).std("t"),
    "wweights": lambda a: W.weighted(a).mean("t"),
    "gmean": lambda a: a.groupby("g").mean(),
    "gsum": lambda a: a.groupby("g").sum(),
    "ganom": lambda a: a.groupby("g") - a.groupby("g").mean(),
    "gmap": lambda a: a.groupby("g").map(lambda b: b / b.sum()),
    "gmonth": lambda a: a.groupby("time.month").mean(),
    "gbins": lambda a: a.groupby_bins("t", [-1, 2, 6]).std(),
    "resample": lambda a: a.swap_dims(t="time").resample(time="MS").mean(),
    "coarsen": lambda a: a.coarsen(t=2).mean(),
    "sel": lambda a: a.sel(s="b", t=slice(1, 3)),
    "isel": lambda a: a.isel(t=[0, 0, 3], s=xr.DataArray([1, 2], dims="k")),
    "where": lambda a: a.where(a > 1.4, 0.0),
    "where_nan": lambda a: a.where(a > 1.4).mean("t"),
    "xrwhere": lambda a: xr.where(a > 1.4, a * a, a),
    "fillna": lambda a: a.where(a > 1.4).fillna(a * 2),
    "diff": lambda a: a.diff("t"),
    "cumsum": lambda a: a.cumsum("t"),
    "differentiate": lambda a: a.differentiate("t"),
    "integrate": lambda a: a.integrate("t"),
    "cumint": lambda a: a.cumulative_integrate("t"),
    "dot": lambda a: xr.dot(a, a * W, dim="t"),
    "concat": lambda a: xr.concat([a, a * a], "k"),
    "stack": lambda a: a.stack(z=("t", "s")).unstack(),
    "T": lambda a: a.T * a,
    "pad": lambda a: a.pad(t=1, mode="edge"),
    "clip": lambda a: a.clip(1.2, 1.8),
    "quantile": lambda a: a.quantile(0.3, "t"),
    "sortby": lambda a: a.sortby("g"),
    "reindex": lambda a: a.reindex(t=[1.0, 7, 0]),
    "align": lambda a: a[1:] * a[:-2],
    "corr": lambda a: xr.corr(a, a * a * W, "t"),
    "values": lambda a: labelled(a.values**2),
    "to_numpy": lambda a: labelled(a.to_numpy() ** 2),
    "item": lambda a: a * a.sum().item(),
    "float": lambda a: a * float(a.sum()),
    "asarray": lambda a: labelled(np.asarray(a) ** 2),
    "npsum": lambda a: a * np.sum(a),
    "ufunc": lambda a: xr.apply_ufunc(np.cumsum, a, kwargs={"axis": 0}),
    "ds": lambda a: xr.Dataset({"p": a, "q": a * a}).mean("t").to_dataarray(),
    "polyfit": lambda a: a.polyfit("t", 1).polyfit_coefficients,
    "astype": lambda a: a.astype(float),
    "expand": lambda a: a.expand_dims(k=2),
    "bcast": lambda a: a.isel(s=0, drop=True).broadcast_like(a),
    "interp_extrapolate": lambda a: a.interp(t=[-1, 7.5], kwargs={"fill_value": "extrapolate"}),
    "interp_fill": lambda a: a.interp(t=[-1, 2.5], kwargs={"fill_value": 3.0}),
    "interp_descending": lambda a: a[::-1].interp(t=[0.25, 2.5]),
    "interp_dates": lambda a: a.swap_dims(t="time").interp(time=pd.to_datetime(["2000-01-11", "2000-03-02"])),
    "interp_at_a_moving_point": lambda a: a.interp(t=a[0, 0].item()),
    "interp_constants_at_moving_points": lambda a: (W * W).interp(t=a.isel(t=0, drop=True) * 2),
    "interp_dataset": lambda a: (
        xr.Dataset({"p": a, "w": W, "k": a[0].drop_vars(["t", "g", "time"])}).interp(t=[0.5]).to_dataarray()
    ),
    "isel_points": lambda a: a.isel(t=xr.DataArray([0, 3], dims="k"), s=xr.DataArray([1, 2], dims="k")),
    "math": lambda a: a * math.exp(a.mean()),
    "writes": written,
}


@pytest.mark.parametrize("operation", CASES.values(), ids=CASES)
def test_results_are_xarrays_and_gradients_are_right(operation):
    def loss(a):
        result = operation(a)
        return (result.fillna(0.0) ** 2).sum(), result

    (value, result), gradient = xp.value_and_grad(loss, has_aux=True)(labelled(X))
    expected = loss(labelled(X))
    xr.testing.assert_allclose(result, expected[1], rtol=1e-10)
    ahead, behind = (float(loss(labelled(X + step * DIRECTION))[0]) for step in (1e-6, -1e-6))
    assert_allclose(
        [value, np.sum(gradient.data * DIRECTION)], [expected[0], (ahead - behind) / 2e-6], 1e-6, 1e-7
    )
    assert type(gradient.data) is np.ndarray and gradient.copy(data=X).identical(labelled(X))


def test_a_dataset_in_every_transform():
    data = xr.Dataset({"u": labelled(X), "w": W})
    f, loss = lambda d: d * d.w, lambda d: (d.u * d.w).sum()
    expected = xr.Dataset({"u": W.broadcast_like(data.u), "w": data.u.sum("s")})
    jitted = xp.jit(xp.grad(loss))
    for gradient in (xp.grad(loss)(data), jitted(data), jitted(data)):
        xr.testing.assert_allclose(gradient, expected)
    result, tangent = xp.jvp(f, (data,), (data,))
    xr.testing.assert_allclose(tangent, 2 * result)
    result, pullback = xp.vjp(lambda d: d.u * d.w, data)
    xr.testing.assert_allclose(pullback(xr.ones_like(result))[0], expected)
    assert_allclose(xp.jacfwd(lambda w: w**2)(W), np.diag(2 * W))
    xp.check_grads(loss, (data,))


def test_moving_windows_do_not_go_to_compiled_code():
    seen, before = [], dict(xr.get_options())
    xp.grad(lambda a: seen.append(dict(xr.get_options())) or a.rolling(t=2).mean().sum())(W)
    assert not seen[0]["use_numbagg"] and not seen[0]["use_bottleneck"] and dict(xr.get_options()) == before


def test_jit_sees_other_labels():
    f = xp.jit(xp.grad(lambda a: (a.rolling(t=2).mean() * a.t).sum()))
    assert_allclose([f(W), f(2 * W), f(W.assign_coords(t=2 * W.t)) / 2], [[0.5, 1.5, 2.5, 3.5, 4.5, 2.5]] * 3)


def test_captured_objects_and_arguments_are_left_as_they_were():
    def loss(scale, a):
        a[0] = 0
        return float((a * scale + W).sum())

    a = labelled(X.copy())
    assert_allclose(xp.grad(loss)(2.0, a), X[1:].sum())
    assert a.identical(labelled(X)) and type(W.data) is np.ndarray


@pytest.mark.parametrize(
    "operation", [lambda a: a.interp(t=[0.5], method="pchip"), lambda a: a.to_dataframe()]
)
def test_what_has_no_derivative_is_refused(operation):
    with pytest.raises(xp.DerivativeError, match=r"test_xarray\.py:\d+"):
        xp.grad(lambda a: np.sum(operation(a)))(W.rename("w"))
