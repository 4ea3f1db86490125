# Trains the ready-made model anew. It is no output, so that Snakemake never deletes a model.


rule general:
    log:
        JOBS.results / "logs" / "general.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: TRAINING.threads
    params:
        out=JOBS.results / "general",
        steps=[f"--steps={GRID.config['steps']}"] if GRID.config["steps"] else [],
    message:
        "Train the ready-made model into {params.out}"
    shell:
        "nuseg_step train-general {params.out:q} {params.steps} &> {log:q}"
