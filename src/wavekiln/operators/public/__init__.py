"""The operators as `wk.ops` offers them: NumPy's signatures and dtypes over the other modules."""
