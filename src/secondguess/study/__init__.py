"""Study files: their schema, validation and output paths. Nothing here imports xarray or torch."""
