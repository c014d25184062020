"""The names of the audit's checks, each with what holds if it passes.

This module imports nothing, so that Dagster can list the checks quickly when it loads.
"""

CHECKS = {
    "gaps": "Each time follows the one before by one step.",
    "blank": "No channel is wholly missing at any step.",
    "partly_blank": "No step suddenly lacks far more points than its channel usually does.",
    "infinite": "No value is infinite.",
    "constant": "Every channel changes in time.",
    "repeated": "No field is a copy of an earlier one.",
    "jumps": "No field is zeroed, upside down or in other units than its neighbours in time.",
    "range": "No value is physically impossible, or the mark of a missing value.",
}

# A frame that fails one of these is never used.
UNUSABLE = ("blank", "infinite")
# For these, `audit.suspect` says whether to warn, to exclude the frame, or to fail the build.
SUSPECT = ("partly_blank", "repeated", "jumps", "range")
