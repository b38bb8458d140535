"""The one path from a table to twins, holdouts and answers, over groups, for any subject."""
