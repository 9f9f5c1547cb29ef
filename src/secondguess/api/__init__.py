"""The public functions, which accept data in any supported form and log the warnings."""
