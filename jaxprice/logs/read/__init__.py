"""From a file, a DataFrame or arrays to a price log."""
