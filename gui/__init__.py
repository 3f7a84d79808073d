"""The labelling panel. Only `menu.py` and `panel.py` use widgets, and they hold no logic."""
