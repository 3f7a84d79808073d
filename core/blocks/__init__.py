"""Urban block types, after Kurtz et al. 2012.

- `cutting` makes blocks from streets.
- `histograms` measures the land cover in each block, and `form` measures its buildings.
- `shares` reads those measures back, and `space` turns them into one point for each block. For that, `dissimilarity`
  says how unlike the classes are, `table_fitting` learns it from labelled blocks, and `hsbd` makes it a distance.
- `clustering` finds types by K-means, and `learning` learns them from labelled blocks. Both give a `typology`, which
  can be saved and applied to other blocks.
"""
