"""The figures of Han et al. (2026), as studies and their drawings. `jaxprice paper` is its interface."""
