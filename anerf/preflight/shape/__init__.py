"""From posed views to depth maps, the table's plane and the object's first shape. It serves every model."""
