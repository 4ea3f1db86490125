# One job per run. Its checkpoints are no output of the rule, so they outlive a killed job.


rule train:
    input:
        data=datasets_of,
        weights=lambda wildcards: [
            ancient(str(file)) for file in JOBS.encoder_receipts(run_of(wildcards))
        ],
        trigger=training_trigger,
    output:
        directory(RUN.trained),
    log:
        LOGS / "train" / "{run}.log",
    wildcard_constraints:
        run=any_of(name for name in JOBS.runs | JOBS.trials if name not in OUTSIDE_RUNS),
    conda:
        ENVIRONMENT
    threads: TRAINING.threads
    resources:
        **TRAINING.resources(),
    params:
        spec=spec_of,
        root=root_of,
        code=plainly(lambda wildcards: JOBS.training_state(run_of(wildcards))),
    message:
        "Train {wildcards.run}"
    shell:
        "nuseg cell --spec {params.spec:q} --root {params.root:q} --stage train &> {log:q}"
