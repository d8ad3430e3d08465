"""Camera lenses and poses: measuring them, exchanging them, and noticing when they no longer hold."""
