"""Sweep γ on a small spin glass, and see where the time average stops converging.

    python scripts/sweep_gamma.py

prints a table, and writes sweep.png and sweep.npz to the current folder.
"""

import numpy as np

import jaxanneal as ja

# A 4×4 torus whose bonds are +1 or −1 at random: coupling[axis][site] joins a site to the next.
rng = np.random.default_rng(0)
model = ja.lattice((4, 4), coupling=rng.choice([-1, 1], size=(2, 4, 4)))

# Gantert's thresholds. They are sufficient, not necessary: the chains cope with far larger γ.
laws = ja.constants(model)
print(laws, end="\n\n")

# At each γ, cool 2048 independent chains as β_n = γ log n, and follow the time average of the
# magnetization. Any JAX function of one state would do as the observable.
gammas = [laws.gamma0 / 4, 0.75 * laws.gamma0, 0.03, 0.06, 0.12, 0.25, 0.5]
result = ja.gamma_sweep(model, gammas, num_chains=2048, num_steps=10_000, seed=1)
print(result, end="\n\n")

# The arrays are shaped (γ, n). Independent draws would give a variance that decays as 1/n.
rate, error = result.exponent(window=(300, 10_000))
for gamma, value, spread in zip(result.gammas, rate, error, strict=True):
    print(f"γ = {gamma:<8.3g} Var(A_n) ∝ n^({-value:+.2f} ± {spread:.2f})")

result.plot("sweep.png")
result.save("sweep.npz")  # ja.load("sweep.npz") brings it back, with its model and seed
