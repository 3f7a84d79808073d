# The development environment that the Makefile creates when no suitable QGIS is installed.
# ONNX Runtime and the test tools come from requirements-dev.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - qgis=3.44
  - numpy
  - scipy
  - shapely>=2
  - pip
  - pytorch-cpu
  - torchvision=*=cpu*
  - timm
  # QGIS links to it, but does not ask for it once PyTorch has brought MKL.
  - libopenblas
