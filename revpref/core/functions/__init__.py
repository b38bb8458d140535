"""Convex and concave functions with exact gradients."""
