"""The names of the audit's checks. Imports nothing, so that Dagster can list them quickly."""

CHECKS = {
    "gaps": "Each time follows the one before by one step.",
    "blank": "No channel is wholly missing at any step.",
    "partly_blank": "No step suddenly lacks far more points than its channel usually does.",
    "infinite": "No value is infinite.",
    "constant": "Every channel changes in time.",
    "repeated": "No field is a copy of an earlier one.",
    "jumps": "No field is zeroed, upside down or in other units than its neighbours in time.",
}
UNUSABLE = ("blank", "infinite")
SUSPECT = ("partly_blank", "repeated", "jumps")
