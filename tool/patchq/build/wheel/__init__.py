"""From a scikit-build-core project to the wheel in dist/."""
