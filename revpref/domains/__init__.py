"""The public sets that agents choose from."""
