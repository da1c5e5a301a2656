"""What eq. (2) and rounding are worth: LPSP with one of them changed, on the same customers.

Run: python -m benchmarks.lpsp_ablations. It shares results/lpsp, and its market, with lpsp_rates.
"""

from benchmarks.lpsp_rates import last_coverage, run, with_margin
from jaxprice import report
from jaxprice.report.tables import Table, markdown

BETAS, HORIZON = (2, 4), 100_000
VARIANTS = {
    "defaults": {},
    "no eq. (2)": {"refine": False},
    "no rounding": {"rounding": False},
    "linear rounding, 1 in 32": {"rounding_period": 32},
}


def main():
    body = []
    for beta in BETAS:
        policies = [
            {"name": "lpsp", "label": f"{name}, beta = {beta}", "beta": beta} | options
            for name, options in VARIANTS.items()
        ]
        results = run(policies, HORIZON)
        paired = {row["policy"]: row for row in report.differences(results, policies[0]["label"])}
        for name, row in zip(VARIANTS, report.summarise(results), strict=True):
            change = paired.get(row["policy"])
            line = [f"{beta:g}", name, with_margin(row)]
            line.append("{mean:+,.0f} ({low:+,.0f} to {high:+,.0f})".format(**change) if change else "")
            rounded = float(results.cell(policy=row["policy"]).regret_rounding.sum("stage").mean())
            body.append([*line, f"{rounded:,.0f}", last_coverage(results, row)])
    header = ["beta", "variant", "regret", "paired change", "in rounded rounds", "coverage"]
    print(markdown(Table("", header, body, 2, [])))


if __name__ == "__main__":
    main()
