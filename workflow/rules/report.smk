# Tables, figures and the page. Each waits for all of its runs, so none averages over a gap.

SCORES_DELETED = (LAYOUT.root / "report.html").exists() and not LAYOUT.scores.exists()


# A table that `methods` leaves with no row waits for the others, and then says so.
rule tabulate:
    input:
        runs=lambda wildcards: results_of(GRID.runs_behind(wildcards.table) or JOBS.runs),
    output:
        table_files("{table}"),
    log:
        LOGS / "tabulate" / "{table}.log",
    wildcard_constraints:
        table=any_of(GRID.tables),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=study_of,
        state=JOBS.reporting_state,
        trials=trials_so_far,
    message:
        "Write {wildcards.table}"
    shell:
        "nuseg report table {wildcards.table} --config-json {params.study:q} &> {log:q}"


for table in GRID.tables:

    rule:
        name:
            table
        input:
            table_files(table),
            JOBS.splits(GRID.runs_behind(table)),


# The tables and the page write scores.csv as they go, so this only replaces a deleted one.
rule gather_scores:
    input:
        runs=results_of(JOBS.runs),
    output:
        LAYOUT.scores,
    log:
        LOGS / "gather_scores.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=study_of,
        state=JOBS.reporting_state,
    message:
        "Gather all scores"
    shell:
        "nuseg report scores --config-json {params.study:q} &> {log:q}"


rule figures:
    input:
        runs=results_of(JOBS.runs),
    output:
        directory(LAYOUT.root / "figures"),
    log:
        LOGS / "figures.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=study_of,
        state=JOBS.reporting_state,
    message:
        "Draw the figures"
    shell:
        "nuseg report figures --config-json {params.study:q} &> {log:q}"


rule page:
    input:
        runs=results_of(JOBS.runs),
        figures=rules.figures.output,
    output:
        page=LAYOUT.root / "report.html",
        claims=LAYOUT.root / "claims.csv",
    log:
        LOGS / "page.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=study_of,
        state=JOBS.reporting_state,
        trials=trials_so_far,
    message:
        "Write {output.page}"
    shell:
        "nuseg report page --config-json {params.study:q} &> {log:q}"


rule report:
    input:
        rules.page.output,
        LAYOUT.scores if SCORES_DELETED or REMOTE_STORAGE else [],
        [file for table in GRID.tables for file in table_files(table)],
        JOBS.splits(JOBS.runs),


# No outputs: Snakemake would delete the committed files before redrawing them.
rule published:
    log:
        JOBS.results / "logs" / "published.log",
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Redraw the published results"
    shell:
        "nuseg report redraw &> {log:q}"
