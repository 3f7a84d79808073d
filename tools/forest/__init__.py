"""Makes and scores the shipped forest model. models/forest.md describes the data and the method."""
