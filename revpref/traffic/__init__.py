"""Road users: networks, and their equilibrium under tolls."""
