"""Writes offers.csv, a simulated price log: python examples/make_offers.py

Valuation = 20 + 0.1 income + 1.5 visits - 4 (family) - 9 (student) + noise, with income in thousands. The
noise has two peaks, and the seller's prices follow income, so they are neither uniform nor independent.
"""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 2000

rng = np.random.default_rng(0)
income = rng.lognormal(np.log(50), 0.4, ROWS).round(1)
visits = rng.poisson(2, ROWS)
segment = rng.choice(["business", "family", "student"], ROWS, p=[0.3, 0.45, 0.25])
noise = rng.normal(np.where(rng.random(ROWS) < 0.55, -6, 8), 1.5)
valuation = 20 + 0.1 * income + 1.5 * visits - 4 * (segment == "family") - 9 * (segment == "student") + noise
price = (21 + 0.08 * income + rng.triangular(-20, 0, 20, ROWS)).round(2)
sold = np.where(valuation >= price, "yes", "no")
offers = pd.DataFrame({"income": income, "visits": visits, "segment": segment, "price": price, "sold": sold})
offers.to_csv(Path(__file__).with_name("offers.csv"), index=False, lineterminator="\n")
