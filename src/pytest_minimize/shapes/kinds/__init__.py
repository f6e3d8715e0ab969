"""A file for each kind of value: `split` takes it apart, and `SHAPES` put it together again."""
