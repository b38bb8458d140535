"""Reading users' tables. A complaint names the file and line."""
