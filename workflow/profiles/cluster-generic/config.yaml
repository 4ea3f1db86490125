# For PBS, SGE and LSF: NUSEG_SCHEDULER=pbs snakemake --profile workflow/profiles/cluster-generic
executor: cluster-generic
cluster-generic-submit-cmd: submit.py
cluster-generic-status-cmd: status.py
cluster-generic-cancel-cmd: cancel.py
jobs: 100
local-cores: 2
retries: 2          # each asks for more memory and time, and resumes from the last checkpoint
latency-wait: 60    # shared file systems show a node's files late
max-status-checks-per-second: 1
