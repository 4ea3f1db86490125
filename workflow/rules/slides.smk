# `nuseg predict` with one job per slide.
# The outputs are marks, not the results: Snakemake would delete those even if a user had edited them.


checkpoint list_slides:
    output:
        listing=SLIDES.marks / "slides.json",
    log:
        JOBS.results / "logs" / "slides" / "list.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        inventory=plainly(lambda wildcards: SLIDES.inventory()),
        arguments=lambda wildcards: SLIDES.arguments(SLIDES.inputs),
    message:
        "List the slides"
    shell:
        "nuseg_step list-slides {output:q} {params.arguments:q} &> {log:q}"


rule predict_slide:
    input:
        slide=lambda wildcards: slide_listing()[wildcards.slide],
        model=lambda wildcards: SLIDES.model_files(),
    output:
        touch(SLIDES.marks / "slides" / "{slide}.done"),
    log:
        JOBS.results / "logs" / "slides" / "{slide}.log",
    conda:
        ENVIRONMENT
    threads: PREDICTING.threads
    resources:
        **PREDICTING.resources(),
    params:
        arguments=lambda wildcards: SLIDES.arguments(
            [SLIDES.model, slide_listing()[wildcards.slide]]
        ),
    message:
        "Predict {input.slide}"
    shell:
        "nuseg predict {params.arguments:q} &> {log:q}"


# Skips what is finished, and so only rebuilds summary.csv and index.html.
rule slides:
    input:
        listing=rules.list_slides.output.listing,
        marks=lambda wildcards: expand(rules.predict_slide.output, slide=slide_listing()),
    output:
        touch(SLIDES.marks / "summary.done"),
    log:
        JOBS.results / "logs" / "slides" / "summary.log",
    conda:
        ENVIRONMENT
    threads: LIGHT.threads
    resources:
        **LIGHT.resources(),
    params:
        inventory=plainly(lambda wildcards: SLIDES.inventory()),
        arguments=lambda wildcards: SLIDES.arguments([SLIDES.model, *SLIDES.inputs]),
    message:
        "Summarise the slides"
    shell:
        "nuseg predict {params.arguments:q} &> {log:q}"
