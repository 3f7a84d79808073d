"""What the algorithms share: their base class, their forms, and the reading and writing of QGIS layers."""
