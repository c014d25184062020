"""What is known of a field before any of its values is read."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class FieldInfo:
    """A channel or static field that can be derived from."""

    variable: str
    level: float | None  # In hPa, if it is a pressure.
    units: str  # After `convert`. Empty if the source states none.
    is_static: bool = False


class Operand(NamedTuple):
    """The field that one input of a derived channel has turned out to be."""

    channel: str
    info: FieldInfo
    is_source: bool  # Or else it is derived too.
    all_levels: tuple[float, ...] = ()  # Of its variable, which show whether they are pressures.
