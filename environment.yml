# conda env create -f environment.yml. The dependencies are listed once, in pyproject.toml.
name: salnet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --editable .
