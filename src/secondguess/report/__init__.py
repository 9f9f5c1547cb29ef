"""Present a study's results as figures, tables and one HTML page.

The statistics are computed in `secondguess.metrics`. This package opens no store: it receives
`results.Results`, and only selects, formats and draws. It imports nothing here, because planning
reads the list of default figures.
"""
