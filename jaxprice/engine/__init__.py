"""The loop in which a policy meets a market, and its spread over seeds, chunks and devices."""
