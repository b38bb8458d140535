"""First-order convex fitting (Dawkins, Han and Xu). Nothing here knows any economics."""
