"""What a GRIB message's product definition says besides its parameter, level and time.

A percentile, a probability, an ensemble's spread and a forecast's error all have the parameter of
the plain field, and ecCodes mostly gives them its name. Each such fact is a "qualifier" here: a
short text that is fit to be part of a channel's name.
"""

from collections.abc import Iterable

from wx_assets.sources.formats.grib_decoding import GribMessage

_NCEP = 7
# Keys whose values are whole numbers, by the label that they get.
_NUMBERED = {
    "p": ["percentileValue"],
    "quantile": ["quantileValue", "totalNumberOfQuantiles"],
    "cluster": ["clusterIdentifier"],
    "constituent": ["constituentType"],
    "mode": ["modeNumber"],
    "process": ["sourceSinkChemicalPhysicalProcess"],
    "direction": ["waveDirectionNumber"],
    "frequency": ["waveFrequencyNumber"],
    "tile": ["tileClassification", "typeOfTile", "tileIndex", "attributeOfTile"],
    "partition": ["partitionTable", "partitionNumber"],
    "category": ["codeFigure", "categoryType"],
    "satellite": ["satelliteSeries", "satelliteNumber", "instrumentType", "polarisation"],
    "channel": ["channelNumber"],
    "radar": ["siteId", "constantAntennaElevationAngle"],
    "area": ["statisticalProcess", "spatialProcessing", "numberOfPointsUsed"],
    "vicinity": [
        *("spatialVicinityType", "spatialVicinityValue", "spatialVicinityProcessing"),
        *("spatialVicinityProcessingArgument1", "spatialVicinityProcessingArgument2"),
        *("temporalVicinityProcessing", "temporalVicinityUnit"),
        *("temporalVicinityTowardsPast", "temporalVicinityTowardsFuture"),
    ],
    "random": ["randomFieldNumber", "spatioTemporalScaleNumber"],
    "relative": ["typeOfRelationToReferenceDataset", "typeOfReferenceDataset"],
    "postprocessed": ["typeOfPostProcessing"],
    "score": ["verificationScore"],
    "quality": ["qualityValueAssociatedWithParameter"],
    "auxiliary": ["typeOfAuxiliaryInformation"],
}
# The same for the local sections of GRIB 1, which are mostly ECMWF's.
_NUMBERED_IN_GRIB1 = {
    "cluster": ["clusterNumber"],
    "tube": ["tubeNumber"],
    "direction": ["directionNumber"],
    "frequency": ["frequencyNumber"],
    "channel": ["satelliteIdentifier", "instrumentIdentifier", "channelNumber", "band"],
    "prob": ["thresholdIndicator", "lowerThreshold", "upperThreshold", "localDecimalScaleFactor"],
    "ncepprob": ["probProductDefinition", "probabilityType", "lowerLimit", "upperLimit"],
    "diagnostic": ["diagnosticNumber"],
}
# Numbers that have a scale factor, after the key that says what sort of interval they bound.
_SCALED = {
    "size": ("typeOfSizeInterval", ["FirstSize", "SecondSize"]),
    "wavelength": ("typeOfWavelengthInterval", ["FirstWavelength", "SecondWavelength"]),
    "period": ("typeOfWavePeriodInterval", ["LowerWavePeriodLimit", "UpperWavePeriodLimit"]),
    "band": ("", ["CentralWaveNumber"]),
    "distribution": ("typeOfDistributionFunction", ["DistributionFunctionParameter"]),
    "threshold": ("", ["AdditionalArgumentForVerification"]),
    "reference": ("", ["AdditionalParameterForReferencePeriod"]),
}
# WMO's table 4.9: the word for each type of probability, and the limits that it uses.
_PROBABILITIES = {
    0: ("below", ["LowerLimit"]),
    1: ("above", ["UpperLimit"]),
    2: ("between", ["LowerLimit", "UpperLimit"]),
    3: ("above", ["LowerLimit"]),
    4: ("below", ["UpperLimit"]),
    5: ("equal", ["LowerLimit"]),
}
_DERIVED = {0: "mean", 1: "weightedmean", 2: "std", 4: "spread", 8: "lowest", 9: "highest"}  # 4.7
# WMO's table 4.3. Analyses, forecasts and hindcasts continue one another, so they have no word.
_GENERATING_PROCESSES = {
    3: "biascorrected",
    6: "error",
    7: "error",
    9: "climatology",
    18: "difference",
    20: "increment",
    21: "increment",
}
_NCEP_STATISTICS = (192, 193, 194, 195, 197, 198, 199, 200)  # Such as a probability-matched mean.
# ECMWF's types of data that are not the plain field.
_MARS_TYPES = {"em": "mean", "es": "spread", "ea": "error", "ef": "error", "4i": "increment"} | {
    name: name
    for name in (
        *("fcmax", "fcmin", "fcstdev", "hcmean", "taem", "taes", "cm", "cs", "cl"),
        *("ep", "efi", "efic", "sot", "pb", "pd", "cd", "bias", "ses", "eme", "me"),
    )
}
_MARS_TYPES_BY_NUMBER = ("sot", "pb", "pd", "cd")  # Their `number` is a quantile, not a member.


def read_qualifiers(message: GribMessage) -> tuple[str, ...]:
    """The qualifiers of a message, such as ("p90",). A plain field has none."""
    if message.edition == 1:
        qualifiers = _numbered(message, _NUMBERED_IN_GRIB1)
        if message.get("productIdentifier", 1) != 1:
            qualifiers.append(f"product{message.get('productIdentifier')}")
    elif message.get("productDefinitionTemplateNumber") in (0, 1):
        qualifiers = _generating_process(message)
    else:
        qualifiers = _numbered(message, _NUMBERED) + _scaled(message)
        qualifiers += _probability(message) + _derived(message) + _nested_statistics(message)
        qualifiers += _generating_process(message)
    if not message.has("derivedForecast"):
        qualifiers += _mars_type(message)
    return tuple(dict.fromkeys(qualifiers))


def joined(numbers: Iterable[float]) -> str:
    """Numbers as a part of a name, such as "0.1-0.4", with every digit that GRIB can hold."""
    return "-".join(f"{number:.10g}" for number in numbers)


def _numbered(message: GribMessage, keys_by_label: dict[str, list[str]]) -> list[str]:
    qualifiers = []
    for label, keys in keys_by_label.items():
        numbers = [number for key in keys for number in message.integers(key)]
        if numbers:
            qualifiers.append(label + joined(numbers))
    return qualifiers


def _scaled(message: GribMessage) -> list[str]:
    qualifiers = []
    for label, (interval_key, names) in _SCALED.items():
        numbers = [
            n for name in names if message.has(f"scaledValueOf{name}") for n in message.scaled(name)
        ]
        if numbers:
            interval_type = message.get(interval_key) if interval_key else None
            suffix = "" if interval_type in (None, 255) else f"type{interval_type}"
            qualifiers.append(label + joined(numbers) + suffix)
    return qualifiers


def _probability(message: GribMessage) -> list[str]:
    code = message.get("probabilityType")
    if code is None:
        return []
    word, names = _PROBABILITIES.get(code, (f"type{code}_", ["LowerLimit", "UpperLimit"]))
    limits = [limit for name in names for limit in message.scaled(name)]
    if not limits:  # Some put the one limit where the other belongs.
        limits = message.scaled("LowerLimit") + message.scaled("UpperLimit")
    return [f"prob_{word}{joined(limits)}".rstrip("_")]


def _derived(message: GribMessage) -> list[str]:
    code = message.get("derivedForecast")
    return [] if code is None else [_DERIVED.get(code, f"derived{code}")]


def _nested_statistics(message: GribMessage) -> list[str]:
    """A monthly mean of daily maxima is not one of daily minima."""
    if message.get("numberOfTimeRanges", 1) < 2:
        return []
    return ["statistics" + joined(message.integers("typeOfStatisticalProcessing"))]


def _generating_process(message: GribMessage) -> list[str]:
    code = message.get("typeOfGeneratingProcess")
    if code in _NCEP_STATISTICS and message.get("centre") == _NCEP:
        return [f"generated{code}"]
    return [_GENERATING_PROCESSES[code]] if code in _GENERATING_PROCESSES else []


def _mars_type(message: GribMessage) -> list[str]:
    mars_type = message.text("marsType")
    if mars_type in _MARS_TYPES_BY_NUMBER:
        return [mars_type + message.text("quantile", message.text("number"))]
    return [_MARS_TYPES[mars_type]] if mars_type in _MARS_TYPES else []
