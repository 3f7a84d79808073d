"""From a map to what a forest agency delivers: stands, hectares by zone, and changes.

`stands` and `changes` share one way from pixels to polygons. No step depends on where the windows are cut::

    sieve       joins regions below the minimum area to their neighbours, on the `graph` of regions
    borders     traces each border between two regions once, as arcs
    smoothing   takes the stairs out of arcs, and keeps the area on each side of them
    polygons    puts the arcs together into rings, and smooths less wherever a polygon would be invalid

GDAL's Sieve and GEOS's coverage simplifier are not used. The first leaves regions below the minimum. The second needs
shapely 2.1, holds all the polygons in memory, and changes their areas.
"""
