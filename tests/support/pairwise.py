"""Drawing few combinations of many features, in which every two values still meet.

A *case* gives each feature one of its values. A *pattern* gives some features a tuple of values,
and matches the cases that have one of them for each.
"""

import random
from collections import Counter
from itertools import combinations, product

_CHOICES_TRIED = 200  # For each case. More give fewer cases, and take longer.


def matches(pattern, case):
    return all(case.get(feature) in values for feature, values in pattern.items())


def pairs_in(case):
    return set(combinations(sorted(case.items()), 2))


def all_pairs(features):
    pairs = set()
    for one, other in combinations(sorted(features), 2):
        for first, second in product(features[one], features[other]):
            pairs.add(((one, first), (other, second)))
    return pairs


def allowed_choices(features, barred):
    """Each way to set the features that the `barred` patterns name, which none of them matches."""
    names = sorted({feature for pattern in barred for feature in pattern})
    choices = []
    for values in product(*(features[name] for name in names)):
        choice = dict(zip(names, values, strict=True))
        if not any(matches(pattern, choice) for pattern in barred):
            choices.append(choice)
    return choices


def possible_pairs(features, barred):
    """All pairs but those that occur only in barred cases."""
    choices = allowed_choices(features, barred)
    allowed = set().union(*map(pairs_in, choices))
    return all_pairs(features) - (all_pairs({n: features[n] for n in choices[0]}) - allowed)


def draw_cases(features, barred, slow, seed):
    """Cases that are not barred, and hold every possible pair.

    A value that is among the `slow` ones is taken only where it adds a pair.
    """
    chance = random.Random(seed)
    choices = allowed_choices(features, barred)
    wanted = possible_pairs(features, barred)
    cases = []
    while wanted:
        worths = _worths(wanted)
        pair = dict(max(sorted(wanted), key=lambda each: (worths[each], chance.random())))
        fitting = [choice | pair for choice in choices if choice | pair == pair | choice]
        some = chance.sample(fitting, min(len(fitting), _CHOICES_TRIED))
        start = max(some, key=lambda each: sum(worths[pair] for pair in pairs_in(each)))
        case = _completed(start, features, worths, slow, chance)
        wanted -= pairs_in(case)
        cases.append({feature: case[feature] for feature in features})
    return cases


def _worths(wanted):
    """A pair is worth the more, the more are left of its two features. Any other is worth 0."""
    left = Counter((one[0], other[0]) for one, other in wanted)
    return Counter({(one, other): left[one[0], other[0]] ** 2 for one, other in wanted})


def _completed(start, features, worths, slow, chance):
    """Give each feature that `start` lacks the value that adds most, and then think again twice."""
    case = dict(start)
    lacking = [feature for feature in features if feature not in start]
    for feature in 3 * chance.sample(lacking, len(lacking)):
        case.pop(feature, None)
        merits = {}
        for value in features[feature]:
            new = (feature, value)
            worth = sum(worths[new, old] + worths[old, new] for old in case.items())
            merits[value] = (worth, value not in slow, chance.random())
        case[feature] = max(merits, key=merits.get)
    return case
