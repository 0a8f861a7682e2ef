import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def _quick_compiling():
    """These programs run for milliseconds, so optimising their machine code is most of the cost."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
