# Tables, figures and the page. Each waits for all of its runs, so none averages over a gap.

REPORTING = code(reporting_code())
SCORES_DELETED = (LAYOUT.root / "report.html").exists() and not LAYOUT.scores.exists()
# Less the parts that change no table, so that editing those redraws none.
STUDY = json.dumps(
    {key: value for key, value in GRID.config.items() if key not in ("resources", "slides")}
)


# A table that `methods` leaves with no row waits for the others, and then says so.
rule tabulate:
    input:
        scores=lambda wildcards: JOBS.scores(GRID.runs_behind(wildcards.table) or JOBS.runs),
        code=REPORTING,
    output:
        multiext(str(LAYOUT.root / "tables" / "{table}"), ".csv", ".md", ".tex"),
    log:
        LOGS / "tabulate" / "{table}.log",
    wildcard_constraints:
        table=any_of(GRID.tables),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=lambda wildcards: STUDY,
    message:
        "Write {wildcards.table}"
    shell:
        "nuseg report table {wildcards.table} --config-json {params.study:q} &> {log:q}"


for table in GRID.tables:

    rule:
        name:
            table
        input:
            expand(rules.tabulate.output, table=table),
            JOBS.splits(GRID.runs_behind(table)),


# The tables and the page write scores.csv as they go, so this only replaces a deleted one.
rule gather_scores:
    input:
        scores=JOBS.scores(JOBS.runs),
        code=REPORTING,
    output:
        LAYOUT.scores,
    log:
        LOGS / "gather_scores.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=lambda wildcards: STUDY,
    message:
        "Gather all scores"
    shell:
        "nuseg report scores --config-json {params.study:q} &> {log:q}"


rule figures:
    input:
        scores=JOBS.scores(JOBS.runs),
        code=REPORTING,
    output:
        directory(LAYOUT.root / "figures"),
    log:
        LOGS / "figures.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=lambda wildcards: STUDY,
    message:
        "Draw the figures"
    shell:
        "nuseg report figures --config-json {params.study:q} &> {log:q}"


rule page:
    input:
        scores=JOBS.scores(JOBS.runs),
        figures=rules.figures.output,
        code=REPORTING,
    output:
        page=LAYOUT.root / "report.html",
        claims=LAYOUT.root / "claims.csv",
    log:
        LOGS / "page.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=lambda wildcards: STUDY,
    message:
        "Write {output.page}"
    shell:
        "nuseg report page --config-json {params.study:q} &> {log:q}"


rule report:
    input:
        rules.page.output,
        LAYOUT.scores if SCORES_DELETED else [],
        expand(rules.tabulate.output, table=GRID.tables),
        JOBS.splits(JOBS.runs),
