"""The parts of figures and of self-contained HTML pages."""
