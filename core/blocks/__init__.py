"""Urban block types, after Kurtz et al. 2012.

`histograms` measures the share of each land-cover class in each block. `typology` then sorts the blocks into types:
`dissimilarity` says how unlike the classes are, `hsbd` turns that into a distance between blocks, and `kmeans`
clusters under that distance.
"""
