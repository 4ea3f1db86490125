import pytest

from nuseg.errors import NusegError
from nuseg.plan.rows import Row
from nuseg.reporting.collection import collect
from nuseg.reporting.comparison import Comparison
from nuseg.reporting.retraining import compare_trainings


def folders(grids, methods):
    return [
        [
            grid.layout.root / f"runs/{source}-to-{target}/{name}"
            for grid, name in zip(grids, methods, strict=True)
        ]
        for source, target in grids[0].directions()
    ]


def test_run_folders_give_the_leaderboards_interval(simulate):
    grid = simulate(noise=0.02, table="leaderboard", methods=["selfensemb", "fda"])
    expected = Comparison.of(collect(grid, []), "leaderboard").difference(
        Row("selfensemb"), Row("fda")
    )
    found = compare_trainings(*folders([grid, grid], ["selfensemb", "fda"]))
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))


def test_a_method_under_other_seeds_is_not_called_different(simulate):
    grids = [simulate(noise=0.02, seed=seed, methods=["fda"]) for seed in (0, 1)]
    found = compare_trainings(*folders(grids, ["fda", "fda"]))
    assert found.value != 0
    assert found.low < 0 < found.high < 0.03


def test_a_folder_without_repeats_is_named(tmp_path):
    with pytest.raises(NusegError, match="has no repeat0"):
        compare_trainings((tmp_path, tmp_path))
