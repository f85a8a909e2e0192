"""Made-up parts and photos, for `demo`."""
