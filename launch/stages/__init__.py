"""The stages that need more than one package, one function each."""
