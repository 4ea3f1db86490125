# label: Otsu's threshold
# citation: Otsu, IEEE Trans. Systems, Man, and Cybernetics 9(1), 1979


rule otsu:
    input:
        task=TASK,
        script="baselines/otsu/segment.py",
    output:
        directory(MASKS),
    log:
        TASK_LOG,
    wildcard_constraints:
        run=runs_of("otsu"),
    conda:
        "otsu/environment.yml"
    resources:
        mem_mb=2000,
        runtime=10,
    shell:
        "python {input.script:q} {input.task:q} {output:q} &> {log:q}"
