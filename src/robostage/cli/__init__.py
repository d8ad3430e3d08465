"""The robostage command: one module per subcommand."""
