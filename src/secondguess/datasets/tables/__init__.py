"""Read tables of measurements as observations.

`pipeline.parse_tables` runs these stages in order:

1. `readers`     Each file, sheet or object in memory becomes a `table.Table` of cells.
2. `columns`     The required columns are found by name, and the tables are concatenated.
3. `filtering`   Rows that do not match the key `where` are dropped.
4. `summaries`   Rows that hold a mean, a total or another statistic of other rows are dropped.
5. `encoding`    Inputs and targets become arrays. `parsing` converts their cells.
6. `..repeats`   Rows are grouped into conditions, duplicates are dropped, drift is tested,
                 and unused columns are searched for a group.

`schema` holds the user's description of the columns, which every stage consults. No stage logs.
Each returns its warnings, and the pipeline stores them in the observations (see `..notices`).
"""
