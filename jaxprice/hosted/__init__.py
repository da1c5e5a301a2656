"""Whatever runs rounds on the host: `Seller`, Python policies, Gymnasium and `check_policy`."""
