"""Transitions, each for a block of chains. `choose.choose_kernel` picks one."""
