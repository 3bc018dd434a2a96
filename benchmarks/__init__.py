"""`make bench`. docs/speed.md has the method and the latest results."""
