"""How a stream scales its inputs and targets, and the way back to physical units."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.labelled import check_channel_order
from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.channels import channel_indices
from wx_catalog.errors import WxError, listing
from wx_training.stream.derived.tendency import Tendency
from wx_training.stream.sampling.settings import BatchSettings


class Scaling:
    """What `normalize` and `differences` do to each channel of a dataset.

    Attributes:
        normalizer: Scales the states.
        tendency: Makes the targets, with `differences`. Else None.
    """

    def __init__(self, artifacts: DatasetArtifacts, settings: BatchSettings) -> None:
        self._store = artifacts.store
        self._settings = settings
        stats = artifacts.stats
        identity = Normalizer.identity(len(self._store.channels))
        self.normalizer = stats.normalizer if settings.normalize else identity
        self.tendency: Tendency | None = None
        if settings.differences:
            changes = stats.change_normalizer(settings.stride) if settings.normalize else identity
            self.tendency = Tendency(settings.stride, states=self.normalizer, changes=changes)

    def physical_targets(self, targets: Any, inputs: Any) -> Any:
        """Do the work of `Stream.denormalize_targets`."""
        grid = self._store.grid
        input_names, target_names = self._settings.channels, self._settings.target_channels
        self._check_like("targets", targets, target_names)
        channels = channel_indices(self._store.channels, target_names)
        if self.tendency is None:
            return self.normalizer.select(channels).for_fields_of(grid).backward(targets)
        tendency = self.tendency.select(channels).for_fields_of(grid)
        if inputs is None:
            return tendency.physical_changes(targets)
        lacking = [name for name in target_names if name not in input_names]
        if lacking:
            raise WxError(f"The inputs lack {listing(lacking)} to add changes to. Leave them out.")
        self._check_like("inputs", inputs, input_names)
        among_inputs = np.array(channel_indices(input_names, target_names))
        whole_field = (slice(None),) * len(grid.dims)
        last_input = inputs[(..., slice(-1, None), among_inputs, *whole_field)]
        return tendency.physical_states(targets, last_input)

    def _check_like(self, field: str, values: Any, channels: Sequence[str]) -> None:
        """Refuse an array whose channels are not those of this field of a batch."""
        dims = self._store.grid.dims
        if tuple(values.shape[-1 - len(dims) : -len(dims)]) != (len(channels),):
            raise WxError(
                f"Expected [..., {len(channels)}, {', '.join(dims)}] like `batch.{field}`, but "
                f"the array has shape {tuple(values.shape)}."
            )
        check_channel_order(values, channels, len(dims))
