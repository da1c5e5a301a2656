"""From a price log to demand, advice and markets."""
