"""What there is to do on the twin's table: each task's objects, starts, success rule and demonstration."""
