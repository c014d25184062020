"""The scores of a forecast: RMSE, ACC and bias, as WeatherBench 2 defines them.

A score is worked out in two parts, as in WeatherBench-X. Its *statistics* give one number for each
start time and channel, so their sums merge over batches. Its *final step* turns their means over
all start times into the score. RMSE, for example, takes its root only after the mean.

To add a score, write its statistics here, add a line to `SCORES`, and raise `REVISION`. It then
appears in the results and in the report.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp


@dataclass(frozen=True)
class Comparison:
    """Forecasts beside the truth at one lead: each (start, channel, lat, lon), physical units."""

    forecast: jax.Array
    truth: jax.Array
    climatology: jax.Array
    weights: jax.Array  # Each point's area, or 0 where it is missing or not scored.

    def area_mean(self, values: jax.Array) -> jax.Array:
        """Average over the scored points, giving (start, channel). NaN if there are none."""
        weighted = jnp.where(self.weights > 0, self.weights * values, 0)
        return weighted.sum((-2, -1)) / self.weights.sum((-2, -1))


# Gives (start, channel). A start for which it is NaN is left out of the mean.
Statistic = Callable[[Comparison], jax.Array]


@dataclass(frozen=True)
class Score:
    """One score: the statistics that it needs, and the final step from their means."""

    name: str  # Its key in the results.
    label: str  # Its name in the report.
    statistics: tuple[Statistic, ...]
    finish: Callable[..., float]  # Takes the mean of each statistic, in order.
    # The size of an error is plotted from zero, and listed for the baselines too.
    is_error_size: bool = False


def mean_squared_error(comparison: Comparison) -> jax.Array:
    """Return the area mean of the squared error."""
    return comparison.area_mean((comparison.forecast - comparison.truth) ** 2)


def mean_error(comparison: Comparison) -> jax.Array:
    """Return the area mean of forecast minus truth."""
    return comparison.area_mean(comparison.forecast - comparison.truth)


def anomaly_correlation(comparison: Comparison) -> jax.Array:
    """Return the uncentred correlation of the forecast and true anomalies from the climatology.

    It is NaN for the climatology itself, whose anomaly is zero.
    """
    forecast_anomaly = comparison.forecast - comparison.climatology
    true_anomaly = comparison.truth - comparison.climatology
    covariance = comparison.area_mean(forecast_anomaly * true_anomaly)
    forecast_norm = jnp.sqrt(comparison.area_mean(forecast_anomaly**2))
    true_norm = jnp.sqrt(comparison.area_mean(true_anomaly**2))
    correlation = covariance / forecast_norm / true_norm
    return jnp.where(jnp.isfinite(correlation), correlation, jnp.nan)


SCORES = (
    Score("rmse", "RMSE", (mean_squared_error,), finish=math.sqrt, is_error_size=True),
    Score("acc", "ACC", (anomaly_correlation,), finish=float),
    Score("bias", "bias", (mean_error,), finish=float),
)

# The version of a `scores` artifact hashes this. Raise it when a score is added or its values
# change, or else runs that were already scored would keep their old results.
REVISION = 1


def statistics_of(scores: Sequence[Score]) -> list[Statistic]:
    """List the statistics that these scores need, each once."""
    statistics: list[Statistic] = []
    for score in scores:
        statistics.extend(score.statistics)
    return list(dict.fromkeys(statistics))
