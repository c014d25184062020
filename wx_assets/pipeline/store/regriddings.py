"""The weights that put other grids onto a dataset's: made once, and then kept in its cache."""

from dataclasses import dataclass, field

from wx_catalog.grids.grid import Grid
from wx_catalog.regridding import Regridding, make_regridding, weights_key
from wx_catalog.reuse.cache import Cache

_TOPIC = "weights"


@dataclass
class Regriddings:
    """The regriddings to one target."""

    cache: Cache
    target: Grid
    _loaded: dict[tuple[Grid, str], Regridding] = field(default_factory=dict)

    def get(self, source: Grid, method: str) -> Regridding:
        """The regridding from a grid. Raises if the method has no meaning for the pair."""
        if (source, method) not in self._loaded:
            key = weights_key(source, self.target, method)
            saved = self.cache.get(_TOPIC, key)
            if saved is None:
                regridding = make_regridding(source, self.target, method)
                self.cache.put(_TOPIC, key, regridding.to_bytes())
            else:
                regridding = Regridding.from_bytes(bytes(saved))
            self._loaded[source, method] = regridding
        return self._loaded[source, method]

    def keep(self, key: str) -> None:
        """Have `gc` keep these weights for the next append, even if this build needs none."""
        self.cache.mark_used(_TOPIC, key)
