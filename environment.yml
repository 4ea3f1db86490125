# The jobs' environment, at the versions that the published results were made with.
# PyPI's torch for Linux brings its own CUDA libraries, and also runs on a CPU.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - filelock==4.7.0
      - huggingface-hub==2.9.0
      - imagecodecs==2026.3.6
      - jinja2==3.1.6
      - jsonschema==4.26.0
      - markupsafe==3.0.4
      - matplotlib==3.11.2
      - medpy==0.5.2
      - numpy==2.4.6
      - opencv-python-headless==5.1.0.95
      - openslide-bin==4.0.1.2
      - openslide-python==1.4.7
      - orjson==3.13.0
      - pandas==3.1.2
      - pillow==13.0.0
      - platformdirs==4.16.0
      - pooch==1.9.0
      - pylatexenc==2.11
      - pyyaml==6.0.5
      - requests==2.34.2
      - rich==15.0.0
      - safetensors==0.8.0
      - scikit-image==0.26.0
      - scipy==1.17.1
      - seaborn==0.13.2
      - segmentation-models-pytorch==0.6.0
      - shapely==2.2.0
      - tifffile==2026.3.3
      - timm==1.0.32
      - torch==2.14.1
      - torchvision==0.29.1
      - typer==0.35.0
