# Everything that needs the network is a local rule, since compute nodes are often offline.


rule fetch:
    output:
        directory(LAYOUT.dataset("{dataset}")),
    log:
        JOBS.results / "logs" / "fetch" / "{dataset}.log",
    wildcard_constraints:
        dataset=any_of(paired_datasets(GRID.config)),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        source=lambda wildcards: JOBS.dataset_source(wildcards.dataset),
        state=plainly(lambda wildcards: JOBS.dataset_state(wildcards.dataset)),
    message:
        "Fetch {wildcards.dataset}"
    shell:
        "nuseg fetch {params.source:q} --out {output:q} --name {wildcards.dataset} &> {log:q}"


rule download_encoder:
    output:
        JOBS.results / "encoders" / "{encoder}.txt",
    log:
        JOBS.results / "logs" / "download_encoder" / "{encoder}.log",
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Download the encoder {wildcards.encoder}"
    shell:
        "nuseg_step download-encoder {wildcards.encoder:q} {output:q} &> {log:q}"


# No training reads this record, so that adding repeats retrains nothing.
rule split:
    input:
        data=LAYOUT.dataset("{dataset}"),
    output:
        LAYOUT.split("{dataset}"),
    log:
        LOGS / "split" / "{dataset}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        repeats=GRID.repeats,
        scheme=GRID.config["split"],
        code=code_of("nuseg.runs.split_record"),
    message:
        "Split {wildcards.dataset}"
    shell:
        "nuseg split {input.data:q} --out {output:q} --repeats {params.repeats}"
        " --by {params.scheme} &> {log:q}"
