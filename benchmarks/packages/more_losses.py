"""Losses on packages from further fields, as their users would write them. Each case returns ``(loss, params)``."""

import numpy as np


def case_pint_drag():
    import pint

    u = pint.UnitRegistry()

    def loss(p):
        force = 0.5 * (1.2 * u("kg/m^3")) * (p[0] * u.km / u.hour) ** 2 * (p[1] * u.ft**2)
        return np.sqrt(force.to("N").magnitude)

    return loss, np.array([90.0, 20.0])


def case_unyt_orbit():
    import unyt

    def loss(p):
        radii = unyt.unyt_array(p, "km")
        return np.sum(np.sqrt(unyt.G * unyt.mass_earth / radii).to("km/s").value)

    return loss, np.array([7000.0, 42000.0])


def case_lmfit_peaks():
    from lmfit import lineshapes, models

    x, model = np.linspace(-3, 3, 40), models.GaussianModel()

    def loss(p):
        curve = model.eval(x=x, amplitude=p[0], center=p[1], sigma=p[2]) + lineshapes.voigt(
            x, 1, 1, p[2], p[3]
        )
        return np.sum((curve - 0.2) ** 2)

    return loss, np.array([1.5, -0.4, 0.6, 0.3])


def case_ht_exchanger():
    import ht

    def loss(p):
        nusselt = ht.Nu_conv_internal(Re=p[0] * 1e4, Pr=p[1], eD=1e-4)
        return ht.effectiveness_from_NTU(nusselt / 100, p[2], "crossflow approximate") + ht.LMTD(
            100, 60, 30, 40 * p[2]
        )

    return loss, np.array([3.0, 4.0, 0.7])


def case_chemicals_flash():
    import chemicals

    def loss(p):
        ratios = [
            chemicals.Antoine(p[0], a, b, c) / (p[1] * 1e5)
            for a, b, c in ((9.0, 1064, -41), (9.0, 1260, -56))
        ]
        return (
            chemicals.flash_inner_loop([0.5, 0.5], ratios)[0]
            + chemicals.Lee_Kesler(p[0], 507.0, 3e6, 0.3) / 1e5
        )

    return loss, np.array([340.0, 1.0])


def case_geographiclib_route():
    from geographiclib.geodesic import Geodesic

    return lambda p: Geodesic.WGS84.Direct(p[0], 10.0, p[1], p[2] * 1e6)["lat2"], np.array([40.0, 60.0, 3.0])


def case_sgp4_position():
    from sgp4.model import WGS72, Satrec

    def loss(p):
        satellite = Satrec()
        satellite.sgp4init(WGS72, "i", 1, 25000.0, 1e-4, 0.0, 0.0, p[0], 1.0, p[1], 0.5, p[2], 2.0)
        return sum(satellite.sgp4_tsince(90.0)[1])

    return loss, np.array([0.06, 0.9, 0.06])


def case_numpy_financial_loan():
    import numpy_financial as npf

    def loss(p):
        return npf.pmt(p[0] / 12, 120, p[1]) + npf.ipmt(p[0] / 12, np.arange(1, 5), 120, p[1]).sum()

    return loss, np.array([0.06, 1000.0])


def case_colour_difference():
    import colour

    def loss(p):
        return colour.delta_E(colour.XYZ_to_Lab(colour.sRGB_to_XYZ(p)), np.array([50.0, 10.0, -20.0]))

    return loss, np.array([0.6, 0.3, 0.5])


def case_skrf_match():
    import skrf

    line = skrf.media.DefinedGammaZ0(skrf.Frequency(1, 2, 5, "GHz"))

    def loss(p):
        network = line.inductor(p[0] * 1e-9) ** line.shunt_capacitor(p[1] * 1e-12) ** line.load(0.4)
        return np.sum(np.abs(network.s) ** 2)

    return loss, np.array([3.0, 1.5])


def case_filterpy_likelihood():
    from filterpy.kalman import KalmanFilter

    readings = np.cumsum(np.random.default_rng(0).normal(size=10))

    def loss(p):
        tracker, total = KalmanFilter(dim_x=2, dim_z=1), 0.0
        tracker.F, tracker.H = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]])
        tracker.Q *= p[0]
        tracker.R *= p[1]
        for reading in readings:
            tracker.predict()
            tracker.update(reading)
            total -= tracker.log_likelihood
        return total

    return loss, np.array([0.3, 1.2])


def case_transforms3d_attitude():
    from transforms3d import euler, quaternions

    def loss(p):
        turned = quaternions.rotate_vector([1.0, 2.0, 3.0], euler.euler2quat(*p))
        return turned[0] + euler.mat2euler(euler.euler2mat(*p, "rzxz"))[1]

    return loss, np.array([0.3, 0.7, -0.5])


def case_pytransform3d_screw():
    from pytransform3d import rotations, transformations

    def loss(p):
        pose = transformations.transform_from_exponential_coordinates(p)
        return pose[:3, 3].sum() + rotations.quaternion_from_matrix(pose[:3, :3])[1]

    return loss, np.array([0.3, 0.7, -0.5, 1.0, 2.0, 0.5])


def case_modern_robotics_arm():
    import modern_robotics as mr

    home = np.array([[-1.0, 0, 0, 0], [0, 1, 0, 6], [0, 0, -1, 2], [0, 0, 0, 1]])
    screws = np.array([[0, 0, 1, 4, 0, 0], [0, 0, 0, 0, 1, 0], [0, 0, -1, -6, 0, -0.1]]).T
    return lambda p: mr.FKinSpace(home, screws, p)[:3, 3].sum() + mr.JacobianSpace(screws, p).sum(), np.array(
        [1.2, 3.0, 2.0]
    )


def case_ambiance_density():
    from ambiance import Atmosphere

    def loss(p):
        air = Atmosphere(p * 1e3)
        return np.sum(air.density * air.speed_of_sound)

    return loss, np.array([2.0, 15.0, 25.0])


def case_colossus_halo():
    from colossus.cosmology import cosmology
    from colossus.halo import profile_nfw

    cosmology.setCosmology("planck18", persistence="")
    radii = np.array([30.0, 100.0, 300.0])

    def loss(p):
        halo = profile_nfw.NFWProfile(M=p[0] * 1e12, c=p[1], z=0.0, mdef="200c")
        return np.sum(np.log(halo.density(radii)))

    return loss, np.array([2.0, 8.0])


def case_psychrolib_air():
    import psychrolib

    psychrolib.SetUnitSystem(psychrolib.SI)

    def loss(p):
        ratio = psychrolib.GetHumRatioFromRelHum(p[0], p[1], 101325.0)
        return psychrolib.GetMoistAirEnthalpy(p[0], ratio) / 1e4 + psychrolib.GetTDewPointFromRelHum(
            p[0], p[1]
        )

    return loss, np.array([25.0, 0.5])


def case_iapws_steam():
    from iapws import IAPWS97

    return lambda p: IAPWS97(T=p[0], P=p[1]).h, np.array([600.0, 2.0])


def case_anastruct_beam():
    from anastruct import SystemElements

    def loss(p):
        frame = SystemElements(EI=p[0] * 1e3)
        frame.add_element([[0, 0], [3, 0]])
        frame.add_element([[3, 0], [5, 0]], EI=p[1] * 1e3)
        frame.add_support_fixed(1)
        frame.point_load(3, Fy=-p[2])
        return np.sum(frame.solve() ** 2)

    return loss, np.array([5.0, 3.0, 10.0])


def case_gstools_variogram():
    import gstools

    lags = np.linspace(0.5, 20, 15)

    def loss(p):
        return np.sum((gstools.Exponential(dim=2, var=p[0], len_scale=p[1]).variogram(lags) - 1) ** 2)

    return loss, np.array([1.5, 6.0])


def case_networkx_route():
    import networkx as nx

    def loss(p):
        graph = nx.Graph()
        graph.add_weighted_edges_from([(0, 1, p[0]), (1, 2, p[1] ** 2), (0, 2, 9.0), (2, 3, p[2])])
        return nx.dijkstra_path_length(graph, 0, 3) + nx.to_numpy_array(graph).std()

    return loss, np.array([1.0, 1.5, 2.0])


def case_sklearn_kernel():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    x = np.linspace(0, 3, 8)[:, None]
    model = GaussianProcessRegressor(kernels.ConstantKernel() * kernels.RBF(), alpha=0.1, optimizer=None).fit(
        x, np.sin(x[:, 0])
    )
    return lambda p: -model.log_marginal_likelihood(p), np.array([0.3, -0.2])


def case_windpowerlib_yield():
    from windpowerlib import power_output, wind_speed

    speeds, knots = np.linspace(3, 9, 12), np.arange(0.0, 26.0)

    def loss(p):
        hub = wind_speed.logarithmic_profile(speeds, 10.0, p[0], p[1])
        return power_output.power_curve(hub, knots, np.tanh((knots / 10) ** 3)).sum()

    return loss, np.array([90.0, 0.15])


def case_bruges_reflection():
    from bruges import reflection

    return lambda p: np.sum(
        np.abs(reflection.zoeppritz_rpp(*(p * 1e3), 3e3, 1.8e3, 2.4e3, [5, 20])) ** 2
    ), np.array([2.4, 1.2, 2.2])


def case_geomdl_curve():
    from geomdl import BSpline

    def loss(p):
        curve = BSpline.Curve()
        curve.degree, curve.ctrlpts = 2, [[0.0, 0.0], [p[0], p[1]], [2.0, p[2]], [3.0, 0.0]]
        curve.knotvector = [0, 0, 0, 0.5, 1, 1, 1]
        return sum(x * y for x, y in curve.evaluate_list([0.2, 0.7]))

    return loss, np.array([0.8, 1.5, -0.6])
