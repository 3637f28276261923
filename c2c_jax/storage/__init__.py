"""Local and Cloud Storage paths, text files and atomic writes."""
