"""The forcings of the realistic workload in NumPy, with no sine taken for a single point."""

import numpy as np

FORCINGS = ("cos_zenith", "sin_day", "cos_day", "sin_year", "cos_year")


class Forcings:
    def __init__(self, times, lat, lon):
        lat, self.lon = np.deg2rad(lat).astype(np.float32)[:, None], np.deg2rad(lon)
        self.sin_lat, self.cos_lat = np.sin(lat), np.cos(lat)
        years = times.astype("datetime64[Y]")
        year_length = (years + 1).astype(times.dtype) - years
        self.year_phase = 2 * np.pi * ((times - years) / year_length)
        days = (times - np.datetime64("2000-01-01T12")) / np.timedelta64(1, "D")
        self.day_phase = 2 * np.pi * ((days + 0.5) % 1)

        # The Astronomical Almanac's short formulae for the Sun.
        mean_longitude = np.deg2rad(280.460 + 0.9856474 * days)
        anomaly = np.deg2rad(357.528 + 0.9856003 * days)
        longitude = mean_longitude + np.deg2rad(
            1.915 * np.sin(anomaly) + 0.02 * np.sin(2 * anomaly)
        )
        obliquity = np.deg2rad(23.439 - 4e-7 * days)
        ascension = np.arctan2(np.cos(obliquity) * np.sin(longitude), np.cos(longitude))
        self.declination = np.arcsin(np.sin(obliquity) * np.sin(longitude)).astype(np.float32)
        self.hour_angle = self.day_phase - np.pi + mean_longitude - ascension

    def fill(self, start, out):
        """Fill `out` (time, forcing, lat, lon) for the steps from `start`."""
        for step, (zenith, sin_day, cos_day, sin_year, cos_year) in enumerate(out, start):
            wave = np.cos(self.declination[step]) * np.cos(self.hour_angle[step] + self.lon)
            np.multiply(self.cos_lat, wave.astype(np.float32), out=zenith)
            zenith += self.sin_lat * np.sin(self.declination[step])
            sin_day[:] = np.sin(self.day_phase[step] + self.lon).astype(np.float32)
            cos_day[:] = np.cos(self.day_phase[step] + self.lon).astype(np.float32)
            sin_year.fill(np.sin(self.year_phase[step]))
            cos_year.fill(np.cos(self.year_phase[step]))
        return out
