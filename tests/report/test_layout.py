"""The layout of the report's drawings."""

import random
from itertools import combinations, pairwise

import pytest

from dbt_dex.report.layout import Box, Port, lay_out


def laid_out(count, pairs):
    boxes = [Box(60 + 7 * (n % 9), 20 + 20 * (n % 4)) for n in range(count)]
    return boxes, lay_out(boxes, [(Port(boxes[a], 10), Port(boxes[b], 10)) for a, b in pairs])


@pytest.mark.parametrize("seed", range(10))
def test_nothing_overlaps_and_no_arrow_runs_behind_a_box(seed):
    """With cycles, tables that refer to themselves, and arrows given twice."""
    draw = random.Random(seed)
    pairs = [(draw.randrange(20), draw.randrange(20)) for _ in range(4 * seed)] + [(0, 0)]
    boxes, routes = laid_out(20, pairs)
    placed = {*boxes, *(stop.box for route in routes for stop in route)}
    assert all(box.x > 0 and box.y > 0 for box in placed)
    for a, b in combinations(placed, 2):
        beside = a.x + a.width < b.x or b.x + b.width < a.x
        assert beside or a.y + a.height < b.y or b.y + b.height < a.y
    for (a, b), route in zip(pairs, routes, strict=True):
        assert {route[0].box, route[-1].box} == {boxes[a], boxes[b]}
        assert a == b or all(r.box.column == s.box.column + 1 for s, r in pairwise(route))


def test_the_arrows_of_a_tree_point_right_and_do_not_cross():
    names = random.Random(0).sample(range(31), 31)
    pairs = [(names[n], names[(n - 1) // 2]) for n in range(1, 31)]
    boxes, routes = laid_out(31, pairs)
    assert all(boxes[child].x < boxes[parent].x for child, parent in pairs)
    for (a, b), (c, d) in combinations(routes, 2):
        assert a.box.column != c.box.column or (a.y - c.y) * (b.y - d.y) >= 0
