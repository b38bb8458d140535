"""The one picture: agents, what is seen of them, general learners, principals and the loop of rounds."""
