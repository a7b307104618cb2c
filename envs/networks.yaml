# The rules that train or run a network. Shared libraries have the same versions as in base.yaml.
channels:
  - conda-forge
dependencies:
  - python =3.14.8
  - biopython =1.88
  - jinja2 =3.1.6
  - markupsafe =3.0.4
  - numpy =2.4.6
  - openpyxl =3.1.5
  - packaging =26.3 # an undeclared dependency of safetensors.torch
  - pandas =3.0.6
  - pyarrow =24.0.0
  - pydantic =2.13.5
  - python-isal =1.8.0
  - pyyaml =6.0.3
  - rapidfuzz =3.14.3
  - rich =15.0.0
  - safetensors =0.7.0
  - scikit-learn =1.9.0
  - scipy =1.18.1
  - threadpoolctl =3.7.0
  - xopen =2.1.0
  - pip =26.2.1
  - pip: # conda-forge has an older numba, and no current CUDA build of torch
      - llvmlite==0.50.0
      - numba==0.68.1
      - torch==2.16.0
variables:
  FYKE_PYTHON: python -I # the interpreter of each rule; -I ignores the user's own site-packages
