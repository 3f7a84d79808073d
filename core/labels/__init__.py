"""Turns what a reference layer says about the ground into classes: code -> class map -> class.

A **code** is a value as a layer stores it: a pixel's value, or a feature's attribute. It is a whole number or a piece
of text, such as 311 or "pine". Every data set has codes of its own.

A **class** is a whole number that Landsight maps, counts or scores, such as 1 for deciduous forest.

A **class map** is the rule between them. It gives each code a class, or a reason why it has none::

    code                       class
    311 (broadleaf forest)     1 (deciduous)
    321 (coniferous forest)    2 (coniferous)
    331 (mixed forest)         LEFT_OUT
    any other                  3 (other)

The user may type a class map as a table. Without one, Landsight chooses it from the codes that it finds. Fitting,
training and scoring all read their reference in the same three steps, so that they agree about every pixel::

    reference = open_reference(layer, image)             # align it with the image's grid
    class_map = for_learning(reference.codes(), table)   # see its codes, and choose the class map
    for window, labels in labels_by_window(reference, windows, class_map):
        classes = classes_of(labels)                     # a class for each pixel, or the reason for none

The reasons (such as NO_DATA, LEFT_OUT and UNMATCHED) are numbers below every class. One int32 array therefore holds
both, and `classes >= LOWEST_CLASS` selects the pixels that have a class.

Where things are:

- `classmap`: codes, the class map, and reading it from a table (with `tables`, `spreadsheets` and `colours`).
- `matching`: which class map to use for one layer. `pairing`: for layers that are compared with each other.
- `names` knows what class names mean, and `egis` the codes of Korea's land-cover map.
- `codes`: the codes in a field of a vector layer.
- `reference`: opens a `raster_reference` or a `polygon_reference`. Both give `window_labels`.
- `regions`: a class raster, read as polygons.
"""
