from itertools import permutations

from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.plan.rows import Row
from nuseg.specs.runs import Run


def grid(**overrides):
    return Grid(load_config(overrides))


def test_the_papers_tables_have_their_rows():
    tables = grid().tables
    semi_supervised = {(row.method, row.labelled_pct) for row in tables["table2"]}
    methods = ("joint", "cellseg_ssda", "nuseg_ssda")
    assert semi_supervised >= {(method, pct) for method in methods for pct in (10, 25, 50, 75)}
    assert ("target_trained", 100) in semi_supervised
    assert tables["table1"][0] == Row("source_only")
    assert not {row.method for row in tables["table1"]} & set(methods)
    assert len(tables["table3"]) == 8
    assert [row.backbone for row in tables["table4"]] == ["fcn", "", "unetpp", "transunet"]


def test_a_run_that_tables_share_is_trained_once():
    full = grid()
    for table in ("leaderboard", "table1", "table3", "table4"):
        assert "monuseg-to-tnbc/nuseg_uda/repeat0" in full.runs(table)
    places = [(cell.row, cell.source, cell.target, cell.repeat) for cell in full.cells()]
    assert len(places) == len(set(places))


def test_the_floor_learns_the_source_alone_and_the_ceiling_the_target_alone():
    runs = grid().runs()
    floor = runs["monuseg-to-tnbc/source_only/repeat1"]
    ceiling = runs["monuseg-to-tnbc/target_trained/repeat1"]
    assert (floor.source, floor.target, floor.datasets) == ("monuseg", "", ["monuseg", "tnbc"])
    assert (ceiling.source, ceiling.target, ceiling.datasets) == ("tnbc", "", ["tnbc"])
    assert runs["monuseg-to-tnbc/target_trained.jitter/repeat1"].training.method == "stain_jitter"


def test_the_leaderboard_has_every_unsupervised_method_in_six_directions():
    full = grid()
    rows = full.tables["leaderboard"]
    unsupervised = {name for name, card in full.cards.items() if card.target_labels != "required"}
    assert rows[0] == Row("source_only")
    assert {row.method for row in rows} == unsupervised | {"target_trained"}
    assert all(row.group == "ceiling" for row in rows if row.variant or row.labelled_pct)
    six = set(permutations(["monuseg", "tnbc", "nuinsseg"], 2))
    assert set(full.directions("leaderboard")) == six
    assert len(full.cells("leaderboard")) == len(rows) * 6 * 3
    assert {cell.target for cell in full.cells("table1")} == {"monuseg", "tnbc"}
    assert not any("nuinsseg" in name for name in full.runs_behind("table3"))


def test_a_leaderboard_follows_the_pairs_of_a_recipe_or_user_that_names_no_others():
    assert grid(recipe="demo").directions("leaderboard") == [("demo_a", "demo_b")]
    own = grid(recipes={"fast": {"pairs": [["tnbc", "monuseg"]]}})
    assert own.directions() == own.directions("leaderboard") == [("tnbc", "monuseg")]


def test_methods_share_a_seed_that_serves_no_other_direction_or_repeat():
    cells = grid(repeats=7).cells()
    seeds = {(cell.source, cell.target, cell.repeat, cell.run.training.seed) for cell in cells}
    assert len(seeds) == len({seed for *_, seed in seeds}) == 6 * 7


def test_a_further_pair_changes_no_run():
    pairs = [["tnbc", "monuseg"]]
    before = grid(recipes={"fast": {"pairs": pairs}}).runs()
    after = grid(recipes={"fast": {"pairs": [["monuseg", "nuinsseg"], *pairs]}}).runs()
    assert all(after[name] == run for name, run in before.items())


def test_a_runs_name_stands_for_one_training():
    full = grid(datasets={"kirc": "kidney"})
    runs = full.runs()
    assert all(cell.run == runs[cell.run.name] for cell in full.cells())


def test_narrowing_and_more_repeats_change_no_run():
    full = grid().runs()
    narrow = grid(methods=["source_only", "endouda"], repeats=1).runs()
    assert {run.training.method for run in narrow.values()} == {"source_only", "endouda"}
    assert {run.repeat for run in narrow.values()} == {0}
    assert all(full[name] == run for name, run in narrow.items())
    wider = grid(repeats=5).runs()
    assert all(wider[name] == run for name, run in full.items())


def test_a_setting_changes_its_own_methods_runs_only():
    before, after = grid().runs(), grid(settings={"fda": {"beta": 0.123}}).runs()
    changed = {run.training.method for name, run in after.items() if run != before[name]}
    assert changed == {"fda"}


def test_a_table_needs_its_own_runs_and_its_references():
    full = grid(repeats=1)
    assert full.runs_behind("table1") == full.runs("table1")
    extra = full.runs_behind("table4").keys() - full.runs("table4").keys()
    references = {"source_only", "target_trained", "target_trained.jitter"}
    assert {name.split("/")[1] for name in extra} == references
    assert grid(methods=["source_only"]).runs_behind("table4") == {}


def test_runs_survive_json():
    for run in grid(recipe="demo").runs().values():
        assert Run.from_json(run.to_json()) == run


def test_an_outside_program_gets_a_row_among_the_unsupervised(add_baseline):
    add_baseline("tool.smk", "")
    full = grid()
    tables = [table for table, rows in full.tables.items() if Row("tool") in rows]
    assert tables == ["leaderboard", "table1"]
    assert sum(run.training.method == "tool" for run in full.runs().values()) == 6 * 3
