"""Planning `derive`: which channels its entries give, from which fields, and in what order."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from wx_assets.formulas.builtin_functions import builtin_name
from wx_assets.formulas.entries import (
    Derivation,
    DeriveEntry,
    Placing,
    derive_channel,
    derive_column,
)
from wx_assets.formulas.fields import FieldInfo, Operand
from wx_assets.formulas.syntax import FieldName, parse_formula
from wx_catalog.channels import variable_and_level
from wx_catalog.errors import WxError, listing, suggestion

__all__ = ["Derivation", "FieldInfo", "plan_derivations"]

MAX_CHAIN = 50  # How many entries may each wait for the next.
Meaning = Operand | dict[float, Operand]  # A name means one field, or one for each level.


def plan_derivations(
    derive: Mapping[str, DeriveEntry], fields: Mapping[str, FieldInfo], project_root: Path
) -> dict[str, Derivation]:
    """Plan the entries of `derive`, given the fields that the sources offer by channel name.

    The result is by derived channel, and each comes after those that it uses.
    """
    planner = _DerivationPlanner(derive, fields, project_root.absolute())
    for name in derive:
        planner.plan(name)
    return planner.derivations


class _DerivationPlanner:
    """Plans an entry after those that it names, and gathers the channels in `derivations`."""

    def __init__(
        self, derive: Mapping[str, DeriveEntry], fields: Mapping[str, FieldInfo], root: Path
    ) -> None:
        self.derivations: dict[str, Derivation] = {}
        self._derive = derive
        self._fields = fields
        self._root = root
        self._by_entry: dict[str, dict[str, Derivation]] = {}
        self._waiting: list[str] = []

    def plan(self, name: str) -> dict[str, Derivation]:
        """The channels of one entry."""
        if name in self._by_entry:
            return self._by_entry[name]
        self._check_chain(name)
        entry = self._derive[name]
        self._waiting.append(name)
        candidates = [self._candidates(field.name, name) for field in entry.field_names]
        self._waiting.pop()

        with _blamed_on(name):
            self._check_keywords(entry)
            meanings = list(map(self._meaning, entry.field_names, candidates))
            if builtin_name(entry.function or "") == "column_integral":
                channels = {name: _column(name, entry, meanings)}
            else:
                channels = self._spread(name, entry, meanings)
            for channel in channels:
                if channel in self.derivations:
                    raise WxError(f"another entry gives {channel} too. Rename one of them.")
        self._by_entry[name] = channels
        self.derivations |= channels
        return channels

    def _check_chain(self, name: str) -> None:
        if name in self._waiting:
            ring = " -> ".join([*self._waiting[self._waiting.index(name) :], name])
            raise WxError(
                f"`derive` has entries that need each other: {ring}. Only in its own entry does "
                "a name mean the source's field, so give one of them another name."
            )
        if len(self._waiting) >= MAX_CHAIN:
            raise WxError(
                f"`derive.{self._waiting[0]}` rests on a chain of more than {MAX_CHAIN} entries. "
                "Join some of their formulas."
            )

    def _check_keywords(self, entry: DeriveEntry) -> None:
        """Refuse `pi` for the number where there is a field of that name, such as Exner's."""
        keywords = parse_formula(entry.expr).keywords if entry.expr else ()
        variables = {info.variable for info in self._fields.values()}
        for keyword in keywords:
            if keyword in variables or keyword in self._derive:
                raise WxError(
                    f"{keyword} is a word of formulas, but also a field. Put it in quotes to mean "
                    "the field, or else write the number."
                )

    def _candidates(self, name: str, asking: str) -> dict[str, Operand]:
        """The fields that have this name or variable. Derived ones replace the sources'."""
        found = {
            channel: Operand(channel, info, is_source=True)
            for channel, info in self._fields.items()
            if name in (channel, info.variable)
        }
        if name == asking:
            return found
        owner = name if name in self._derive else variable_and_level(name)[0]
        if owner in self._derive and owner != asking:
            found |= self._derived(owner, name)
        if name in found and not found[name].info.is_static:
            return found
        # Entries such as `t_850` each give one level of `t`, but not to each other.
        is_sibling = variable_and_level(asking)[0] == name
        for entry in self._derive:
            if entry != name and variable_and_level(entry)[0] == name and not is_sibling:
                found |= self._derived(entry, name)
        return found

    def _derived(self, entry: str, name: str) -> dict[str, Operand]:
        return {
            channel: Operand(channel, derivation.info, is_source=False)
            for channel, derivation in self.plan(entry).items()
            if name in (channel, derivation.variable)
        }

    def _meaning(self, field: FieldName, candidates: Mapping[str, Operand]) -> Meaning:
        """A channel of the very name comes first, then the levels, and then a static field."""
        exact = candidates.get(field.name)
        if field.must_be_static and not (exact and exact.info.is_static):
            static = [name for name, info in self._fields.items() if info.is_static]
            raise WxError(f"there is no static field {field.name!r}. There are: {listing(static)}.")
        others = [each for each in candidates.values() if each is not exact]
        by_level = {each.info.level: each for each in others if each.info.level is not None}
        if exact and (field.must_be_static or not exact.info.is_static or not by_level):
            if exact.info.level is None:
                return exact
            return exact._replace(all_levels=self._levels_of(exact.info.variable))
        if not by_level:
            raise WxError(f"there is no field {field.name!r}. {self._advice(field.name)}")
        levels = self._levels_of(field.name)
        return {level: each._replace(all_levels=levels) for level, each in by_level.items()}

    def _levels_of(self, variable: str) -> tuple[float, ...]:
        fields: list[FieldInfo | Derivation] = [*self._fields.values(), *self.derivations.values()]
        levels = {field.level for field in fields if field.variable == variable}
        return tuple(sorted(level for level in levels if level is not None))

    def _advice(self, name: str) -> str:
        variable = variable_and_level(name)[0]
        levels = self._levels_of(variable)
        if levels:
            return f"The levels of {variable} are {listing(f'{level:g}' for level in levels)}."
        variables = [info.variable for info in self._fields.values()]
        known = dict.fromkeys([*variables, *self._derive, *self._fields])
        return suggestion(name, (each for each in known if each != name))

    def _spread(
        self, name: str, entry: DeriveEntry, meanings: Sequence[Meaning]
    ) -> dict[str, Derivation]:
        """One channel, or one for each level that the entry's variables share."""
        variable, own_level = variable_and_level(name)
        levels = _shared_levels(entry, meanings)
        placings = {name: Placing(variable, own_level)}
        if levels and own_level is None:
            placings = {f"{name}_{level:g}": Placing(name, level) for level in levels}
        elif levels and own_level not in levels:
            raise WxError(
                f"its name asks for level {own_level:g}, but its inputs share only "
                f"{listing(f'{level:g}' for level in levels)}. Give it another name."
            )
        channels = {}
        for channel, placing in placings.items():
            operands = [_at_level(meaning, placing.level) for meaning in meanings]
            channels[channel] = derive_channel(entry, placing, operands, self._root)
        return channels


def _at_level(meaning: Meaning, level: float | None) -> Operand:
    return meaning if isinstance(meaning, Operand) else meaning[level or 0.0]


def _shared_levels(entry: DeriveEntry, meanings: Sequence[Meaning]) -> list[float]:
    """The levels that all variables have, in the first one's order. Empty if none has levels."""
    variables = {
        field.name: meaning
        for field, meaning in zip(entry.field_names, meanings, strict=True)
        if isinstance(meaning, dict)
    }
    if not variables:
        return []
    first, *others = variables.values()
    shared = [level for level in first if all(level in other for other in others)]
    if not shared:
        each = [
            f"{name} is on {listing(f'{level:g}' for level in levels)}"
            for name, levels in variables.items()
        ]
        raise WxError(f"its inputs share no level: {'; '.join(each)}. Name single levels.")
    return shared


def _column(name: str, entry: DeriveEntry, meanings: Sequence[Meaning]) -> Derivation:
    levels, *rest = meanings
    surface = [meaning for meaning in rest if isinstance(meaning, Operand)]
    if isinstance(levels, Operand) or len(surface) < len(rest):
        raise WxError(
            "column_integral takes a variable on levels, such as q, and may take one field of "
            "surface pressure after it. Correct `inputs`."
        )
    placing = Placing(*variable_and_level(name))
    return derive_column(entry, placing, list(levels.values()), surface)


@contextmanager
def _blamed_on(entry: str) -> Iterator[None]:
    try:
        yield
    except WxError as error:
        raise WxError(f"`derive.{entry}`: {error}") from error.__cause__
