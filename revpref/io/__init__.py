"""Every reader of users' files, and everything that is stored. A complaint names the file and the line."""
