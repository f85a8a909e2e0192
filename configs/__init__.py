"""Recipes: values only. Each module has `get_config()`, and its name is what `--config` takes."""

# Each way to train a translator, with the recipe that states all of its fields.
METHODS = {"anchored": "default", "cycle": "rdb_cyclegan", "paired": "pix2pixhd"}
