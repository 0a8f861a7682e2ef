"""The host side of every long job: chunks, devices, memory, progress, Ctrl-C and checkpoints."""
