"""What a record holds, whichever container it is in."""
