# Apart from training, so that a change to a metric rescores and retrains nothing.


rule score:
    input:
        trained=RUN.trained,
        data=datasets_of,
        trigger=scoring_trigger,
    output:
        RUN.scores,
        RUN.validation_scores,
    log:
        LOGS / "score" / "{run}.log",
    wildcard_constraints:
        run=any_of(JOBS.runs),
    priority: 1
    conda:
        ENVIRONMENT
    threads: LIGHT.threads
    resources:
        **LIGHT.resources(),
    params:
        spec=spec_of,
        root=root_of,
        code=code_of("nuseg.runs.scoring"),
    message:
        "Score {wildcards.run}"
    shell:
        "nuseg cell --spec {params.spec:q} --root {params.root:q} --stage score &> {log:q}"
