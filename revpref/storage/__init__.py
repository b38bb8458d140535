"""What is stored: codecs, documents with digests, and output folders."""
