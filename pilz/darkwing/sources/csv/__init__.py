"""CSV files as people save them: the layout, the shape of each cell, and each column's type."""
