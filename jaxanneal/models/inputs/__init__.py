"""Users' dicts, matrices, frames and graphs, as labels and arrays."""
