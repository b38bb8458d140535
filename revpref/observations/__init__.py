"""What is seen of an agent, with its labels."""
