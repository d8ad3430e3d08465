"""Gaussian splats: fitting them to takes, keeping them, drawing them and scoring them."""
