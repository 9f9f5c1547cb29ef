"""What every layer shares: observations, settings, stores and errors."""
