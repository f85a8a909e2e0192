"""Recipes: values only. Each module has `get_config()`, and its name is what `--config` takes."""
