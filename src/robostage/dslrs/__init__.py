"""The main PC's side of the camera hosts: it rolls the Canons, and brings their movies into takes."""
