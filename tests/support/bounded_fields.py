"""Simulated fields that are bounded, mostly zero or dark, as arrays (time, lat, lon)."""

import numpy as np

SHAPE = (12, 16)


def drifting(random, steps, memory, size):
    """Standard normal weather that lasts `memory` steps, drifts, and is `size` rows across."""
    y, x = np.meshgrid(np.fft.fftfreq(48), np.fft.rfftfreq(48), indexing="ij")
    spectrum = (1 + (2 * size) ** 2 * (x**2 + y**2)) ** -2.0
    carried = np.exp(-1 / memory - 2j * np.pi * (x + y / 2) * size / (2 * memory))
    waves = np.fft.rfft2(random.standard_normal((steps, 48, 48))) * spectrum
    waves[0] /= np.sqrt(1 - np.exp(-2 / memory))
    for step in range(1, steps):
        waves[step] += carried * waves[step - 1]
    field = np.fft.irfft2(waves)[:, : SHAPE[0], : SHAPE[1]]
    return field / field.std()


def sunshine(hours, north, south):
    """The cosine of the sun's zenith angle, or zero at night."""
    hours = hours[:, None, None]
    lat = np.deg2rad(np.linspace(north, south, SHAPE[0]))[:, None]
    declination = -0.409 * np.cos(2 * np.pi * (hours / 24 + 10) / 365)
    angle = 2 * np.pi * (hours / 24 + np.linspace(0, north - south, SHAPE[1]) / 360)
    height = np.sin(lat) * np.sin(declination) - np.cos(lat) * np.cos(declination) * np.cos(angle)
    return height.clip(min=0)


def bounded_fields(seed, steps, step_hours, size):
    """Each field and its units by name. A large `size` of the weather makes the region small."""
    random = np.random.default_rng(seed)
    hours = step_hours * np.arange(steps) + 24 * random.integers(365)
    winter = np.cos(2 * np.pi * (hours / 24 - 30) / 365)[:, None, None]
    north = np.linspace(1, -1, SHAPE[0])[:, None]
    land = drifting(random, 1, 1, 3)[0]
    wet, cloudy = (drifting(random, steps, 12 / step_hours, size) for _ in range(2))
    slow = drifting(random, steps, 200 / step_hours, size)

    rain = (wet - 0.5).clip(min=0) ** 2
    storm = np.zeros_like(rain)
    storm[steps // 2 :][:3] = 8 * np.exp(wet[:3] / 2) * np.array([0.4, 1, 0.2])[:, None, None]
    cloud = (0.6 + 0.5 * cloudy).clip(0, 1)
    cold = 2 * winter + 0.3 * (north + land) + 0.6 * slow - 0.6
    snow = np.zeros_like(rain)
    for step in range(1, steps):
        change = np.where(cold[step] > 0, rain[step], 0.4 * cold[step]) * step_hours / 1000
        snow[step] = (snow[step - 1] + change).clip(min=0)
    ice = np.where(land > 0.8, np.nan, (cold + north / 2).clip(0, 1))
    clearness = 0.65 - 0.35 * np.tanh(cloudy)
    sun = 1000 * sunshine(hours + 0.5, 50, 50 - 60 / size) * clearness
    polar_sun = 1000 * sunshine(hours + 0.5, 82, 82 - 40 / size) * clearness
    days = np.split(sun * 3600 * step_hours, np.flatnonzero(hours % 24 == 0))
    steps_in_day = 24 // step_hours
    return {
        "tp": (rain * step_hours / 1000, "m"),
        "cp": (np.round((wet - 1.8).clip(min=0) ** 2 * 5, 2), "mm"),  # Mostly dry.
        "precip": (storm + 0.02 * rain, "mm"),  # Drizzle, and one storm.
        "lsp": (storm, "mm"),
        "pr": (rain * winter.clip(min=0.02) ** 2 / 3600, "kg m-2 s-1"),  # With a dry season.
        "sf": (
            rain + 1e-5 * np.sin(np.arange(steps) // 50)[:, None, None],
            "mm",
        ),  # Packed by file.
        "RAINNC": (rain.cumsum(0), "mm"),
        "tcc": (cloud, "(0 - 1)"),
        "hcc": (np.round(100 * (cloudy - 0.8).clip(0, 1)), "%"),
        "lcc": ((1.6 + 0.6 * cloudy).clip(0, 1), "1"),  # Mostly overcast.
        "sd": (snow, "m of water equivalent"),
        "snow_depth": (np.where(land > land.max() - 0.2, 10, snow), "m"),  # With a glacier.
        "snd": (np.round(4 * snow, 2), "m"),
        "siconc": (ice, "1"),
        "ci": (np.round(ice[::steps_in_day], 2).repeat(steps_in_day, 0)[:steps], "(0 - 1)"),
        "rsds": (sun, "W m-2"),
        "SWDOWN": (polar_sun, "W m-2"),
        "tisr": (1361 * 3600 * sunshine(hours + 0.5, 75, 75 - 40 / size), "J m**-2"),
        "ssrd": (np.concatenate([day.cumsum(0) for day in days]), "J m**-2"),
    }
