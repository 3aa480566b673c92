# The environment in .env/pdal, with which the tests check LAS, LAZ and COPC files. PDAL has its own
# because it may need newer libraries than the SYCL runtime allows.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libpdal-core=2.10.2
