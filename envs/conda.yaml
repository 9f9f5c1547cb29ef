# For `snakemake --sdm conda`. On a GPU, put pytorch-gpu in place of pytorch-cpu.
channels: [conda-forge]
dependencies:
  - python=3.13  # conda-forge has no build of this torch for 3.14
  - pytorch-cpu=2.14.1
  - beautifulsoup4>=4.13
  - dask-core
  - distributed
  - filelock
  - h5netcdf
  - h5py
  - iris-sample-data
  - jinja2
  - joblib
  - lazy-loader
  - matplotlib-base>=3.10
  - numpy>=2.5
  - pandas>=3
  - pyarrow
  - pydantic>=2.10
  - pysoundfile
  - pyyaml
  - safetensors
  - scikit-learn>=1.9
  - scipy>=1.18
  - seaborn-base
  - tenacity
  - threadpoolctl
  - xarray>=2026.9
  - zarr>=3.4
  - pip
  # conda-forge's numcodecs 0.17 cannot parse the version of zfpy 1.0.1.post0.
  - pip: [python-calamine>=0.12, hetgpy>=1.0.6, ngboost>=0.7, zfpy==1.0.1, pandas>=3]
