import os
from pathlib import Path

from nuseg.plan.inventory import files_in, inventory


def test_a_folders_files_leave_out_litter_results_and_loops(folder):
    kept = ["images/a.png", "masks/a.png", "samples.csv"]
    litter = ["images/._a.png", "images/Thumbs.db", "__MACOSX/a.png", "~$samples.xlsx"]
    for name in [*kept, *litter, "results/data/a.tif", ".snakemake/log"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "images" / "up").symlink_to(folder)
    assert files_in(Path(), skip=Path("results")) == list(map(Path, kept))


def test_small_files_count_by_content_and_large_ones_by_time(folder):
    def state():
        return inventory([folder], skip=folder / "results", read_up_to=4)

    small, large = folder / "small", folder / "large"
    small.write_text("ab")
    large.write_text("abcdef")
    first = state()
    os.utime(small, (0, 0))
    assert state() == first
    small.write_text("ac")
    second = state()
    os.utime(large, (0, 0))
    third = state()
    small.rename(folder / "tiny")
    assert len({first, second, third, state()}) == 4
