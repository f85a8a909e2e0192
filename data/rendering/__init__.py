"""A ray tracer that needs no display: Embree finds the surfaces, and NumPy shades them."""
