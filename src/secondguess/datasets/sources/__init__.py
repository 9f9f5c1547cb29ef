"""The built-in data sources, one module for each. A study refers to a source by its module's name.

`secondguess.datasets.base.DataSource` documents what a module defines. Public tables that need no
code of their own are declared in `_catalogue`.
"""
