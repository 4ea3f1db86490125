# Needs `pip install ".[kubernetes]"`, and a bucket: --default-storage-prefix s3://BUCKET/nuseg
executor: kubernetes
default-storage-provider: s3
software-deployment-method: conda
jobs: 50
local-cores: 2
retries: 2          # each asks for more memory and time
default-resources:
  gpu_manufacturer: nvidia
