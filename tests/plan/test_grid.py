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
    rows = {row.method: row for row in full.tables["table1"] if not row.variant}
    floor = full.cell(rows["source_only"], ("tnbc", "monuseg"), 1)
    ceiling = full.cell(rows["target_trained"], ("monuseg", "tnbc"), 1)
    assert floor.run == ceiling.run
    assert (floor.readout.dataset, ceiling.readout.dataset) == ("monuseg", "tnbc")
    assert (floor.run.source, floor.run.target, floor.run.training.seed) == ("tnbc", "", 1)
    for table in ("table1", "table3", "table4"):
        assert "monuseg-to-tnbc/nuseg_uda/repeat0" in full.runs(table)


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
    assert {"tnbc/source_only/repeat0", "monuseg/source_only/repeat0"} <= extra
    assert not any("-to-" in name for name in extra)
    assert grid(methods=["source_only"]).runs_behind("table4") == {}


def test_runs_survive_json():
    for run in grid(recipe="demo").runs().values():
        assert Run.from_json(run.to_json()) == run


def test_an_outside_program_gets_a_row_in_table_1_alone(add_baseline):
    add_baseline("tool.smk", "")
    full = grid()
    assert [table for table, rows in full.tables.items() if Row("tool") in rows] == ["table1"]
    assert sum(run.training.method == "tool" for run in full.runs().values()) == 2 * 3
