import copy
import pickle

import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja

WITH_FUNCTIONS = {
    "custom": lambda: (ja.custom(jnp.sum, lambda key, x: -x, np.ones(2)), [1, 2]),
    "discrete": lambda: (ja.discrete(lambda x: 0.5 * x.sum(), [2] * 33), [1] * 6 + [0] * 27),
}


@pytest.mark.parametrize("name", WITH_FUNCTIONS)
def test_a_deep_copy_keeps_the_function_and_a_pickle_says_that_it_cannot(name):
    model, state = WITH_FUNCTIONS[name]()
    assert copy.deepcopy(model).energy(state) == 3
    with pytest.raises(ValueError, match="or a pickle, which cannot hold its function"):
        pickle.loads(pickle.dumps(model)).energy(state)


def test_the_result_of_a_users_function_survives_a_pickle():
    chain = ja.markov_chain(lambda n: jnp.full((2, 2), 0.5))
    result = ja.exact.gamma_sweep(chain, [0], num_steps=2)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
