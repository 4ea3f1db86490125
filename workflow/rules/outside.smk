# Programs with a rule of their own in baselines/NAME.smk, which turns a TASK into MASKS.

TASK = str(RUN.path / "task")
MASKS = str(RUN.path / "masks")
TASK_LOG = str(LOGS / "outside" / "{run}.log")


rule hand_over:
    input:
        data=datasets_of,
    output:
        directory(TASK),
    log:
        LOGS / "hand_over" / "{run}.log",
    wildcard_constraints:
        run=any_of(OUTSIDE_RUNS),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        spec=spec_of,
        root=root_of,
        code=code_of("nuseg.runs.outside"),
        # Snakemake misses an edit inside an input folder, and a file replaced by an older one.
        program=plainly(lambda wildcards: JOBS.content(given_to(wildcards.run))),
    message:
        "Hand over the images of {wildcards.run}"
    shell:
        "nuseg_step hand-over {params.spec:q} {params.root:q} {output:q} &> {log:q}"


rule collect_masks:
    input:
        masks=MASKS,
        data=datasets_of,
    output:
        directory(RUN.trained),
    log:
        LOGS / "collect_masks" / "{run}.log",
    wildcard_constraints:
        run=any_of(OUTSIDE_RUNS),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        spec=spec_of,
        root=root_of,
        masks=plainly(lambda wildcards: JOBS.content([Path(MASKS.replace("{run}", wildcards.run))])),
    message:
        "Collect the masks of {wildcards.run}"
    shell:
        "nuseg_step collect {params.spec:q} {params.root:q} {input.masks:q} &> {log:q}"


for card in GRID.cards.values():
    if card.outside:

        include: str(card.file)


if not workflow.remote_exec:
    plainly(require_inputs_apart)(GRID, {path for run in OUTSIDE_RUNS for path in given_to(run)})
