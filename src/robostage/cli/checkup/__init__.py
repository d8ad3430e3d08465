"""What `robostage doctor` looks at."""
