"""Planning and computing `derive` on arrays, as a build does on files."""

import json
import pickle
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from wx_assets.config.derive import Derive
from wx_assets.formulas.derivations import FieldInfo, plan_derivations
from wx_catalog.channels import variable_and_level

DERIVE = TypeAdapter(Derive)


def on_levels(variable, value, levels=(500, 850)):
    return {f"{variable}_{level:g}": value for level in levels}


def call(function, *inputs, units=None, **options):
    return {"function": function, "inputs": list(inputs), "units": units, "options": options}


def plan(derive, units, static=(), root=Path()):
    """The derivations, given the units of each source field."""
    fields = {
        name: FieldInfo(*variable_and_level(name), unit, name in static)
        for name, unit in units.items()
    }
    return plan_derivations(DERIVE.validate_python(derive), fields, root)


def computed(derive, fields, **options):
    """The derived arrays, given (units, values) for each source field. None may be changed."""
    derivations = plan(derive, {name: units for name, (units, _) in fields.items()}, **options)
    sources = {name: np.array(values, np.float32, ndmin=3) for name, (_, values) in fields.items()}
    before = {name: values.tobytes() for name, values in sources.items()}
    derived = {}
    for channel, planned in derivations.items():
        derivation = pickle.loads(pickle.dumps(planned))
        assert {derivation} == {planned}
        assert json.loads(json.dumps(derivation.identity)) == planned.identity
        inputs = [
            (sources if name in derivation.source_inputs else derived)[name]
            for name in derivation.inputs
        ]
        derived[channel] = np.empty(max(values.shape for values in inputs), np.float32)
        derivation(inputs, derived[channel])
    assert before == {name: values.tobytes() for name, values in sources.items()}
    return derived
