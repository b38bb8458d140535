"""The one loop of rounds, which alone holds the true agent."""
