from itertools import combinations

import numpy as np

from gpucx.pages.captions import place_captions


def test_crowded_captions_stay_apart_and_inside_the_frame():
    points = np.random.default_rng(0).normal([40, 30], 25, (12, 2)).clip(0)
    labelled_points = [(f"class {n}", *point) for n, point in enumerate(points)]
    captions = place_captions(labelled_points, 13, (680, 456))
    assert len(captions) >= 8
    assert all(one.x >= one.width / 2 and one.y >= 6.5 for one in captions)
    for a, b in combinations(captions, 2):
        assert abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= 13
