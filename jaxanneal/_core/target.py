"""The devices that a call runs on, decided once and passed down."""

from typing import NamedTuple

import jax


class Target(NamedTuple):
    platform: str
    devices: tuple[jax.Device, ...] = ()  # none is needed to lay out a model, or to compile it

    @staticmethod
    def current() -> "Target":
        """What `jax.default_device` names, or else every device of the default backend."""
        if (named := jax.default_device.value) is None:
            return Target(jax.default_backend(), tuple(jax.devices()))
        if isinstance(named, str) or jax.process_count() > 1:  # all hosts must take part
            devices = jax.devices(getattr(named, "platform", named))
            return Target(devices[0].platform, tuple(devices))
        return Target(named.platform, (named,))

    @staticmethod
    def has_gpu() -> bool:
        return jax.default_backend() != "cpu"

    @staticmethod
    def is_open() -> bool:
        """Whether a job may choose between a GPU and the CPU: on one host, with neither named."""
        platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
        named = platforms or jax.default_device.value is not None
        return not named and Target.has_gpu() and jax.process_count() == 1

    @property
    def on_cpu(self) -> bool:
        return self.platform == "cpu"
