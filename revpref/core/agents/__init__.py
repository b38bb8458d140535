"""What every agent does, the kinds that need no subject of their own, and agents made of others."""
