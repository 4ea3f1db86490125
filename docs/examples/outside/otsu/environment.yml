channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - scikit-image==0.26.0
