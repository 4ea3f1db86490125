# snakemake --profile workflow/profiles/slurm [--default-resources slurm_partition=gpu slurm_account=lab]
executor: slurm
jobs: 100
local-cores: 2
retries: 2          # each asks for more memory and time, and resumes from the last checkpoint
latency-wait: 60    # shared file systems show a node's files late
