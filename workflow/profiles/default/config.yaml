# Snakemake reads this on every run, beside any --profile. Resources belong in the rules:
# `set-resources` here would erase the user's own.
keep-going: true        # a failed run stops only the tables that need it
rerun-incomplete: true  # a killed run goes on from its checkpoint
show-failed-logs: true
scheduler: greedy       # the jobs are alike, so a solver would only add delay
