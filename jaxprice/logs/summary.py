"""A fit as text for people to read."""

from typing import Any

from jaxprice.logs.sample import Z_95


def _shown(text: str) -> str:
    return text if text.isprintable() else repr(text)


def as_text(fit: dict[str, Any]) -> str:
    """`fit` is `Model.to_dict()`."""
    lines = [
        f"{fit['rows']:,} rows ({fit['dropped']:,} left out for missing values), "
        f"{fit['sale_rate']:.1%} sold, prices {fit['p_min']:.6g} to {fit['p_max']:.6g}; {fit['method']} fit",
    ]
    if fit["theta"]:
        width = max(len(_shown(name)) for name in ["feature", *fit["theta"]])
        lines += ["", f"{'feature':{width}}  {'theta':>10}  {'std. error':>10}  95% interval"]
        for name, theta in fit["theta"].items():
            error = fit["theta_se"][name]
            rest = f"{'-':>10}  redundant"
            if error is not None:
                rest = f"{error:10.3g}  {theta - Z_95 * error:.4g} to {theta + Z_95 * error:.4g}"
            lines.append(f"{_shown(name):{width}}  {theta:10.4g}  {rest}")
    lines += [
        f"{_shown(column)} is measured against {_shown(level)}"
        for column, level in fit["reference_levels"].items()
    ]
    loss = fit["log_loss"]
    lines += [
        "",
        f"One unit of price changes the chance of a sale by {fit['price_effect']:.3g} on average.",
        "",
        f"held-out log-loss, five folds of {loss['rows']:,} rows (lower is better)",
        f"  {fit['method']:24} {loss['model']:.5f}",
        f"  {'logit':24} {loss['logit']:.5f}  "
        f"(difference {loss['logit'] - loss['model']:+.5f}, standard error {loss['gain_se']:.5f})",
        f"  {'logit without the price':24} {loss['logit_without_price']:.5f}",
    ]
    return "\n".join(lines)
