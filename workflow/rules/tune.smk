# Trials are trained as runs are, but see no test image. Their choice changes no table by itself.

TRIALS = [LAYOUT.run(run) for run in JOBS.trials.values()]


use rule score as score_trial with:
    output:
        RUN.validation_scores,
    wildcard_constraints:
        run=any_of(JOBS.trials),


rule tune:
    input:
        scores=[trial.validation_scores for trial in TRIALS],
        predictions=[trial.trained for trial in TRIALS],
        data=sorted({LAYOUT.dataset(name) for run in JOBS.trials.values() for name in run.datasets}),
    output:
        LAYOUT.trials,
        LAYOUT.choices,
        LAYOUT.chosen_settings,
    log:
        LOGS / "tune.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=study_of,
        code=code_of("nuseg.runs.choices"),
    message:
        "Choose each method's settings"
    shell:
        "nuseg_step choose-settings {params.study:q} &> {log:q}"
