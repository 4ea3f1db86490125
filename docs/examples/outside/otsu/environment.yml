channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - scikit-image==0.26.0
