"""Summaries, comparisons, tables and figures of a study's results."""

from jaxprice.report.statistics import Exponent, fit_exponent, paired_difference
from jaxprice.report.summaries import differences, exponents, summarise

__all__ = ["Exponent", "differences", "exponents", "fit_exponent", "paired_difference", "summarise"]
