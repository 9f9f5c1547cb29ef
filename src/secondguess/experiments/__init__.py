"""One module for each experiment on a study's trained models, under the name that studies use.

`_base.Experiment` documents what a module defines. Experiments refer to data sets, splits and
methods by the names that their study in `config/` gives them. Planning imports this package, so it
must not import xarray.
"""
