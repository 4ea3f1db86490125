# `nuseg predict` with one job per slide.
# The outputs are marks, not the results: Snakemake would delete those even if a user had edited them.
# Each job writes its own mark. With `touch()`, Snakemake would write it for a job that it lost.


checkpoint list_slides:
    output:
        listing=SLIDES.listing,
    log:
        JOBS.results / "logs" / "slides" / "list.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        state=plainly(lambda wildcards: SLIDES.state()),
        arguments=lambda wildcards: SLIDES.arguments(SLIDES.inputs),
    message:
        "List the slides"
    shell:
        "nuseg_step list-slides {output:q} {params.arguments:q} &> {log:q}"


rule predict_slide:
    output:
        SLIDES.marks / "slides" / "{slide}.done",
    log:
        JOBS.results / "logs" / "slides" / "{slide}.log",
    conda:
        ENVIRONMENT
    threads: PREDICTING.threads
    resources:
        **PREDICTING.resources(),
    params:
        state=plainly(lambda wildcards: SLIDES.state(slide_of(wildcards))),
        arguments=lambda wildcards: SLIDES.arguments_for(slide_of(wildcards)),
    message:
        "Predict {wildcards.slide}"
    shell:
        "nuseg predict {params.arguments:q} &> {log:q} && touch {output:q}"


# Skips what is finished, and so only rebuilds summary.csv and index.html.
rule slides:
    input:
        listing=rules.list_slides.output.listing,
        marks=slide_marks,
    output:
        SLIDES.marks / "summary.done",
    log:
        JOBS.results / "logs" / "slides" / "summary.log",
    conda:
        ENVIRONMENT
    threads: LIGHT.threads
    resources:
        **LIGHT.resources(),
    params:
        state=plainly(lambda wildcards: SLIDES.state()),
        arguments=lambda wildcards: SLIDES.arguments([SLIDES.model, *SLIDES.inputs]),
    message:
        "Summarise the slides"
    shell:
        "nuseg predict {params.arguments:q} &> {log:q} && touch {output:q}"
