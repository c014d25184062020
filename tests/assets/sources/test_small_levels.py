"""The setting `levels` tells apart all levels that have different names."""

import pytest

from wx_assets.sources.model.protocol import level_names
from wx_assets.sources.model.selection import ChannelNames

LEVELS = [0.0, 0.00001, 0.00002, 0.0001, 0.00012, 0.1 + 0.2, 0.99881, 0.998815, 500.0]


@pytest.mark.parametrize("index", range(len(LEVELS)))
def test_a_level_chooses_its_own_channel_alone(index):
    names = ChannelNames("t", level_names("t", LEVELS), LEVELS)
    typed = float(names.channels[index].removeprefix("t_"))
    assert names.among(None, [typed]) == [index]
