"""Scores maps against a reference: on every pixel, on sample points, or object by object.

Start at `assessment.assess`, `points.draw_points` or `object_job.score_objects`.
"""
