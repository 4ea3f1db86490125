# Needs `pip install ".[kubernetes]"`, and a bucket: --default-storage-prefix s3://BUCKET/nuseg
executor: kubernetes
default-storage-provider: s3
software-deployment-method: conda
jobs: 50
local-cores: 2
retries: 2          # each asks for more memory and time
default-resources:
  gpu_manufacturer: nvidia
  scale: 0          # sets limits beside the requests: a GPU request without its limit is rejected
  disk_mb: 20000    # a limit too, and each pod builds its own environment, with CUDA's libraries
