"""Value sources, value pools and value sampling."""
