"""The order of windows, as pure arithmetic."""

from collections import Counter
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from wx_training.stream.sampling.order import WindowOrder


def splitmix(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def batches(order, count):
    return [order.batch(step)[0].tolist() for step in range(count)]


def test_the_shuffle_is_a_sort_by_splitmix64():
    assert splitmix(0) == 0xE220A8397B1DCDAF  # The generator's published first output.
    for seed, number in ((0, 0), (2**64 - 1, 3)):
        key = splitmix(splitmix(splitmix(seed)) ^ number)
        expected = sorted(range(50), key=lambda place: splitmix(splitmix(place) ^ key))
        assert WindowOrder(50, 50, seed).batch(number)[0].tolist() == expected


def test_golden_orders():
    """Saved states mean these orders. They must never change."""
    assert batches(WindowOrder(10, 4, seed=7), 4) == [
        [0, 2, 8, 4],
        [7, 5, 3, 6],
        [2, 6, 3, 4],
        [7, 5, 8, 1],
    ]
    wrapped = [[0, 2, 4, 5], [3, 6, 1, 2], [4, 6, 3, 5], [1, 0, 5, 2], [3, 0, 1, 6], [4, 6, 1, 3]]
    assert batches(WindowOrder(7, 4, seed=7, drop_last=False), 6) == wrapped
    weights = np.array([0.1, 1, 0.5, 0.2, 1, 0.3])
    assert batches(WindowOrder(6, 3, seed=7, weights=weights), 4) == [
        [0, 1, 4],
        [4, 3, 1],
        [2, 4, 4],
        [5, 1, 1],
    ]
    assert WindowOrder(350_000, 4, seed=7).batch(10**7)[0].tolist() == [
        202281,
        25307,
        245451,
        123823,
    ]


@st.composite
def sizes(draw):
    batch_size = draw(st.integers(1, 12))
    return draw(st.integers(batch_size, 4 * batch_size)), batch_size, draw(st.integers(0, 99))


@settings(max_examples=300)
@given(sizes(), st.booleans(), st.integers(1, 14))
def test_each_window_once_a_pass_and_never_twice_in_a_batch(shape, shuffle, passes):
    order = WindowOrder(*shape, shuffle=shuffle, drop_last=False, passes=passes)
    seen = []
    for step in range(order.steps):
        windows, unpadded = order.batch(step)
        assert len(windows) == order.batch_size
        assert len(set(windows)) == unpadded
        assert unpadded == order.batch_size or step == order.steps - 1
        seen.extend(windows[:unpadded])
    by_pass = np.sort(np.reshape(seen, (passes, order.size)))
    assert (by_pass == np.arange(order.size)).all()


@given(sizes())
def test_dropping_the_last_batch_drops_only_a_remainder(shape):
    order = WindowOrder(*shape, passes=3)
    by_pass = np.reshape(batches(order, order.steps), (3, -1))
    assert {len(set(each)) for each in by_pass} == {order.size - order.size % order.batch_size}


@given(sizes(), st.booleans(), st.booleans())
def test_any_step_can_be_reached_directly(shape, drop_last, weighted):
    options = {"drop_last": drop_last, "weights": 1.0 + np.arange(shape[0]) if weighted else None}
    in_turn = batches(WindowOrder(*shape, **options), 30)
    assert [WindowOrder(*shape, **options).batch(step)[0].tolist() for step in range(30)] == in_turn


def test_a_far_step_shuffles_no_more_than_a_near_one():
    with mock.patch.object(
        WindowOrder, "_draw", autospec=True, side_effect=WindowOrder._draw
    ) as draw:
        WindowOrder(1001, 32, drop_last=False).batch(10**7)
    assert 0 < draw.call_count <= 4


def test_every_window_is_as_likely_in_every_place():
    counts = np.zeros((8, 8))
    for windows in batches(WindowOrder(8, 8), 4000):
        counts[np.arange(8), windows] += 1
    assert ((counts - 500) ** 2 / 500).sum() < 100  # Chi-squared, with a mean of 56.


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.integers(0, 99))
def test_a_weighted_pass_gives_each_window_its_share(weights, seed):
    size = len(weights)
    counts = Counter(WindowOrder(size, size, seed, weights=np.array(weights)).batch(5)[0].tolist())
    for window, weight in enumerate(weights):
        assert abs(counts[window] - size * weight / sum(weights)) < 1 + 1e-9
