"""Studies: grids of markets, policies and horizons, computed once and kept in a folder."""

from jaxprice.study.definition import Study
from jaxprice.study.results import Results, load_results

__all__ = ["Results", "Study", "load_results"]
