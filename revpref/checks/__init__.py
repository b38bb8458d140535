"""Property tests of rationality, which ``revpref.testing`` makes public."""
