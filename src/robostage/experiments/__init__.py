"""What joins learning to the twin, which learning itself never sees."""
