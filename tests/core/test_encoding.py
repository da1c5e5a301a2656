import json

import jax
import numpy as np
import pytest

import jaxprice as jp
from jaxprice import contexts, noise
from jaxprice.core.encoding import decode, encode
from jaxprice.estimators.whitening import Whitening


def logit(context, price):
    return jax.nn.sigmoid(context[0] - price)


class Own(noise.Noise):
    scale: float = jp.constant(1.0)

    def tail(self, z):
        return jax.nn.sigmoid(-z / self.scale)


def offline(d):
    pilot = jp.estimators.Pilot(Whitening(np.ones(d), np.eye(d)), np.ones(d), 1, 0.1, -1, 1)
    return jp.LPSP(beta=2.5, C1=0.07, rounding=False, pilot=pilot)


COMPONENTS = [
    *map(jp.markets.get, jp.markets.names()),
    jp.markets.get("smooth", d=0),
    jp.markets.get("smooth", contexts=contexts.Empirical(np.zeros((3, 0)))),
    jp.markets.get("smooth", noise=Own(0.3), noise_scale=2),
    jp.markets.get("smooth", noise=noise.Laplace(0.1), contexts=contexts.Sphere(3, 2)),
    contexts.Switching(contexts.Gaussian(1), contexts.Sequence([[1.0], [2.0]], cycle=True), at=5),
    contexts.Affine(contexts.Bump(1, m=0), [[1, 2]], [3, 4]),
    jp.DemandMarket(logit, 2.0, contexts.Uniform(1)),
    *map(jp.policies.get, ["uniform", "fixed", "clairvoyant", "lpsp"]),
    offline(2),
    offline(0),
]


@pytest.mark.parametrize("component", COMPONENTS, ids=lambda component: type(component).__name__)
def test_json_and_replace_rebuild_a_component_exactly(component):
    leaves, structure = jax.tree.flatten(component)
    for copy in (decode(json.loads(json.dumps(encode(component)))), component.replace()):
        assert jax.tree.structure(copy) == structure
        for found, expected in zip(jax.tree.leaves(copy), leaves, strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


def test_stored_names_do_not_depend_on_modules():
    stored = {"class": "noise.Gaussian", "parameters": {"scale": 0.5, "loc": 0.0}}
    assert encode(noise.Gaussian(0.5)) == stored
    assert decode(stored).scale == 0.5


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"class": "noise.Gausian", "parameters": {}}, "did you mean 'noise.Gaussian'"),
        ({"class": "noise.Gaussian", "parameters": {"scal": 1}}, "did you mean 'scale'"),
        ({"class": "noise.Holder", "parameters": {}}, "needs the option 'b'"),
        ({"class": "json:JSONDecoder", "parameters": {}}, "is not a policy, market or law class"),
        ({"class": "no_such_module:Law", "parameters": {}}, "cannot import"),
        ({"scale": 1}, "expected a stored class"),
    ],
)
def test_a_bad_stored_value_is_named(stored, message):
    with pytest.raises(jp.InputError, match=message):
        decode(stored)


def test_what_cannot_be_stored_is_refused():
    with pytest.raises(jp.InputError, match="cannot store a value of type set"):
        encode({1})
