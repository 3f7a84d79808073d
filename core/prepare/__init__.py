"""Turns data as its makers deliver it into layers that the other algorithms can use.

- `sheets` merges the sheets of Korea's EGIS land-cover map, and `overlaps` makes each piece of ground count once.
- `kompsat` stacks the band files of a KOMPSAT satellite image, with their calibration.
"""
