"""Find the rows of a table that summarise other rows: means, deviations, counts and totals.

`candidates` proposes rows by their form or position, never by the words in them. `detection`
accepts them if they hold one of the `statistics` of the rows above, more consistently than
measurements would by chance.
"""
