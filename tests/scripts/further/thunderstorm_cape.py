"""Convective available potential energy of a surface parcel lifted through a radiosonde profile."""
import numpy

RD, CP, LV, EPS = 287.04, 1005.7, 2.501e6, 0.622


def mixing_ratio(T, p):
    e = 6.112 * numpy.exp(17.67 * (T - 273.15) / (T - 29.65))
    return EPS * e / (p - e)


def moist_lapse(T, p):
    r = mixing_ratio(T, p)
    return (RD * T + LV * r) / (CP + LV**2 * r * EPS / (RD * T**2)) / p


def f(surface, pressure, temperature):
    T0, Td0, p0 = map(float, surface)
    T0 += 273.15
    Td0 += 273.15
    T_lcl = 56 + 1 / (1 / (Td0 - 56) + numpy.log(T0 / Td0) / 800)  # Bolton (1980)
    p_lcl = p0 * pow(T_lcl / T0, CP / RD)

    p, dp = numpy.linspace(p_lcl, 150.0, 45, retstep=True)
    parcel = [T_lcl]
    for level in p[:-1]:
        mid = parcel[-1] + 0.5 * dp * moist_lapse(parcel[-1], level)
        parcel.append(parcel[-1] + dp * moist_lapse(mid, level + 0.5 * dp))
    parcel = numpy.asarray(parcel)
    virtual = parcel * (1 + 0.61 * mixing_ratio(parcel, p))

    good = ~numpy.isnan(temperature)
    order = numpy.argsort(pressure[good])
    env = numpy.interp(numpy.log(p), numpy.log(pressure[good][order]), temperature[good][order] + 273.15)
    buoyancy = virtual - env
    if not (buoyancy > 0).any():
        return 0.0
    lnp = numpy.log(p)
    k = numpy.flatnonzero(numpy.diff(numpy.sign(buoyancy)))
    crossing = lnp[k] - buoyancy[k] * (lnp[k + 1] - lnp[k]) / (buoyancy[k + 1] - buoyancy[k])
    lnp = numpy.insert(lnp, k + 1, crossing)
    buoyancy = numpy.insert(buoyancy, k + 1, 0.0)
    return -RD * numpy.trapezoid(numpy.fmax(buoyancy, 0), lnp)


def args():
    pressure = numpy.array([1000, 925, 850, 700, 600, 500, 400, 300, 250, 200, 150, 100.0])
    temperature = numpy.array([29.0, 23.5, 20.8, 9.4, numpy.nan, -8.9, -20.5, -36.2, -45.8, -54.0, -57.5, -62.0])
    return [30.2, 20.4, 992.0], pressure, temperature
