"""A trained model in the user's units: fitting, prediction, storage and experimental design."""
