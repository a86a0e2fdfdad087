import random

from trnlab.cases.space import Axis, Space
from trnlab.tuning.choosing import chooser_for


def space_of(*sizes):
    axes = [
        Axis(name=f"a{n}", code=list(map(str, range(size))), values=list(range(size)), is_ordered=n < 3, current=0)
        for n, size in enumerate(sizes)
    ]
    return Space(axes=axes)


def time_of(point):
    """A bowl whose lowest point lies beside settings that do not fit."""
    a, b, c, kind = point
    return None if a + b > 24 else 100 + (a - 15) ** 2 + (b - 9) ** 2 + 3 * (c - 4) ** 2 + 20 * (kind != 1)


def search(space, trials, seed, finishing):
    chooser, times, running = chooser_for(space, trials, seed), {}, []
    while running := running + chooser.more(times):
        point = running.pop(finishing(running))
        times[point] = time_of(point)
    return chooser.points


def test_a_search_follows_from_its_seed_whichever_worker_is_first():
    space, shuffle = space_of(20, 20, 10, 3), random.Random(0)
    in_order = search(space, 30, 1, lambda running: 0)
    assert search(space, 30, 1, lambda running: shuffle.randrange(len(running))) == in_order
    assert search(space, 30, 2, lambda running: 0) != in_order
    assert in_order[0] == space.current


def test_a_hundredth_of_the_space_finds_nearly_the_best():
    searches = [search(space_of(20, 20, 10, 3), 100, seed, lambda running: 0) for seed in range(3)]
    assert [len(set(points)) for points in searches] == [100] * 3
    found = sorted(min(filter(None, map(time_of, points))) for points in searches)
    assert found[1] <= 102  # one setting in 2,000 is that fast


def test_no_setting_is_tried_twice_when_few_are_left():
    assert len(set(search(space_of(2, 3, 2, 2), 23, 0, lambda running: 0))) == 23
    assert len(set(search(space_of(2, 3, 2, 2), 24, 0, lambda running: 0))) == 24
