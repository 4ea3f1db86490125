# Programs with a rule of their own in baselines/NAME.smk, which turns a TASK into MASKS.

TASK = str(RUN.path / "task")
MASKS = str(RUN.path / "masks")
TASK_LOG = str(LOGS / "outside" / "{run}.log")


rule hand_over:
    input:
        data=datasets_of,
        code=code(imported_files(["nuseg.runs.outside"])),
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
    message:
        "Collect the masks of {wildcards.run}"
    shell:
        "nuseg_step collect {params.spec:q} {params.root:q} {input.masks:q} &> {log:q}"


for card in GRID.cards.values():
    if card.outside:

        include: str(card.file)
