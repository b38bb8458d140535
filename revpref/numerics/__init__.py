"""Numerical methods that know no economics. Every answer is checked in numpy before it is returned."""
