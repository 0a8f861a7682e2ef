"""The panels of `Trajectory.plot`. Each draws on the matplotlib axes that it is given."""

from jaxanneal.network.trajectory import plot_lyapunov, plot_path, plot_rates

__all__ = ["plot_lyapunov", "plot_path", "plot_rates"]
