"""Flash timing."""
