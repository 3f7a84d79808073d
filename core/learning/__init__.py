"""Learns classes from a few labels, without PyTorch, and writes an ordinary model.

`job` is the whole round. It takes labelled pixels from `examples`, and reads the image round them in each of the
`views` that suit it. In the `worker`, the ONNX `graph` turns pixels into features. `fitting` makes a `head` from them,
`validation` scores it and chooses the view, and `doubts` finds where to label next.
"""
