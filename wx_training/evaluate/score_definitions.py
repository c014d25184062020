"""The scores of a forecast and of an ensemble, as WeatherBench 2 defines them.

A score is worked out in two parts, as in WeatherBench-X. Its *statistics* give one number for each
forecast, channel and region, so their sums merge over batches. Its *final step* turns their means
over all start times into the score. RMSE, for example, takes its root only after the mean.

To add a score, write its statistics here, add a line to `SCORES`, and raise `REVISION`. It then
appears in the results and in the report.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True)
class Comparison:
    """Forecasts beside the truth, in physical units. A single forecast is one member."""

    members: jax.Array  # (forecast, member, channel, point)
    truth: jax.Array  # (forecast, channel, point), as are the next two.
    climatology: jax.Array
    is_scored: jax.Array  # False where a value is missing.
    areas: jax.Array  # (point, region): each point's area, or 0 outside the region.

    @property
    def errors(self) -> jax.Array:
        """Each member minus the truth."""
        return self.members - self.truth[:, None]

    def area_mean(self, values: jax.Array) -> jax.Array:
        """Average over the scored points, giving (forecast, channel, region). NaN without any."""
        scored = jnp.where(self.is_scored, values, 0)
        total = jnp.matmul(scored, self.areas[None], precision="highest")
        weights = self.is_scored.astype(jnp.float32)
        return total / jnp.matmul(weights, self.areas[None], precision="highest")


# Gives (forecast, channel, region). A forecast for which it is NaN is left out of the mean.
Statistic = Callable[[Comparison], jax.Array]


@dataclass(frozen=True)
class Score:
    """One score: the statistics that it needs, and the final step from their means."""

    name: str  # Its key in the results.
    label: str  # Its name in the report.
    statistics: tuple[Statistic, ...]
    finish: Callable[..., Any] = np.asarray  # Takes an array of means of each statistic, in order.
    is_error_size: bool = False  # If so, it is plotted from zero.
    is_for_ensembles: bool = False


def mean_squared_error(comparison: Comparison) -> jax.Array:
    """Return the area mean of the squared error of the members' mean."""
    return comparison.area_mean(comparison.errors.mean(1) ** 2)


def mean_absolute_error(comparison: Comparison) -> jax.Array:
    """Return the area mean of the absolute error of the members' mean."""
    return comparison.area_mean(jnp.abs(comparison.errors.mean(1)))


def mean_error(comparison: Comparison) -> jax.Array:
    """Return the area mean of forecast minus truth."""
    return comparison.area_mean(comparison.errors.mean(1))


def anomaly_correlation(comparison: Comparison) -> jax.Array:
    """Return the uncentred correlation of the forecast and true anomalies from the climatology.

    It is NaN for the climatology itself, whose anomaly is zero.
    """
    forecast_anomaly = (comparison.members - comparison.climatology[:, None]).mean(1)
    true_anomaly = comparison.truth - comparison.climatology
    covariance = comparison.area_mean(forecast_anomaly * true_anomaly)
    forecast_norm = jnp.sqrt(comparison.area_mean(forecast_anomaly**2))
    true_norm = jnp.sqrt(comparison.area_mean(true_anomaly**2))
    correlation = covariance / forecast_norm / true_norm
    return jnp.where(jnp.isfinite(correlation), correlation, jnp.nan)


def mean_crps(comparison: Comparison) -> jax.Array:
    """Return the area mean of the fair CRPS. That of a single forecast is its absolute error."""
    errors = comparison.errors
    count = errors.shape[1]
    crps = jnp.abs(errors).mean(1)
    if count > 1:  # One member at a time, as all pairs at once would not fit into memory.

        def add_distances(member: jax.Array, total: jax.Array) -> jax.Array:
            return total + jnp.abs(errors - errors[:, member][:, None]).sum(1)

        distances = jax.lax.fori_loop(0, count, add_distances, jnp.zeros_like(crps))
        crps -= distances / (2 * count * (count - 1))
    return comparison.area_mean(crps)


def member_variance(comparison: Comparison) -> jax.Array:
    """Return the area mean of the members' unbiased variance. NaN for a single forecast."""
    return comparison.area_mean(comparison.errors.var(1, ddof=1))


def expected_squared_error(comparison: Comparison) -> jax.Array:
    """Return the squared error that the members' mean would have if the truth were one of them."""
    count = comparison.members.shape[1]
    return member_variance(comparison) * (count + 1) / count


def _root_of_ratio(numerator: Any, denominator: Any) -> Any:
    return np.sqrt(numerator / denominator)


SCORES = (
    Score("rmse", "RMSE", (mean_squared_error,), np.sqrt, is_error_size=True),
    Score("acc", "ACC", (anomaly_correlation,)),
    Score("bias", "bias", (mean_error,)),
    Score("mae", "MAE", (mean_absolute_error,), is_error_size=True),
    Score("crps", "CRPS", (mean_crps,), is_error_size=True, is_for_ensembles=True),
    Score(
        "spread", "spread", (member_variance,), np.sqrt, is_error_size=True, is_for_ensembles=True
    ),
    Score(
        "spread_skill",
        "spread/skill",
        (expected_squared_error, mean_squared_error),
        _root_of_ratio,
        is_for_ensembles=True,
    ),
)

# The version of a `scores` artifact hashes this. Raise it when a score is added or its values
# change, or else runs that were already scored would keep their old results.
REVISION = 2


def scores_for(members: int) -> list[Score]:
    """List the scores of a forecast with so many members."""
    return [score for score in SCORES if members > 1 or not score.is_for_ensembles]


def statistics_of(scores: Sequence[Score]) -> list[Statistic]:
    """List the statistics that these scores need, each once."""
    statistics: list[Statistic] = []
    for score in scores:
        statistics.extend(score.statistics)
    return list(dict.fromkeys(statistics))


def rank_shares(comparison: Comparison) -> jax.Array:
    """Return (forecast, channel, rank): on what share of the area so many members are too low.

    Members that equal the truth, as in dry weather, share the point evenly among their ranks.
    """
    errors = comparison.errors
    below = (errors < 0).sum(1)
    ties = (errors == 0).sum(1)

    def share_of(rank: jax.Array) -> jax.Array:
        has_rank = (below <= rank) & (rank <= below + ties)
        return comparison.area_mean(has_rank / (ties + 1))[..., 0]

    return jnp.moveaxis(jax.lax.map(share_of, jnp.arange(errors.shape[1] + 1)), 0, -1)
