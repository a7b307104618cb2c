# Every rule that does not need torch. Fyke's own code comes from where it is installed.
# Each version lies inside its range in pyproject.toml; tests/workflow/test_install.py checks that.
channels:
  - conda-forge
dependencies:
  - python =3.14.8
  - biom-format =2.1.17
  - biopython =1.88
  - h5py =3.16.0
  - jinja2 =3.1.6
  - markupsafe =3.0.4
  - numpy =2.4.6
  - openpyxl =3.1.5
  - pandas =3.0.6
  - pyarrow =24.0.0
  - pydantic =2.13.5
  - python-isal =1.8.0
  - pyyaml =6.0.3
  - rapidfuzz =3.14.3
  - rich =15.0.0
  - safetensors =0.7.0
  - scikit-bio =0.7.2
  - scikit-learn =1.9.0
  - scipy =1.18.1
  - threadpoolctl =3.7.0
  - xlsxwriter =3.2.9
  - xopen =2.1.0
  - pip =26.2.1
  - pip: # conda-forge has only older releases of these
      - llvmlite==0.50.0
      - numba==0.68.1
      - xgboost-cpu==3.4.1; sys_platform != 'darwin'
      - xgboost==3.4.1; sys_platform == 'darwin'
variables:
  FYKE_PYTHON: python -I # the interpreter of each rule; -I ignores the user's own site-packages
