"""Maps vegetation by thresholds on NDVI, the normalised difference vegetation index: (NIR - red) / (NIR + red).

- `ndvi` has the index and the rule that cuts it into classes. `job` applies a rule to a whole image.
- `fitting` finds the best rule for a histogram. `fitting_job` makes that histogram from an image and a reference.
"""
