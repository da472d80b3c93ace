"""Recordings: tables of readings, with times and labels, as loggers and people export them.

`reader.Recording` is the one way in. Its `survey` reads a file through these steps:

    text, grids, records    bytes            -> rows of text cells
    header, table           those rows       -> a header and the rows of data
    layout, series_keys     the first rows   -> the columns of the time, the label and the keys
    timeline, long_form     the rows of data -> rows in order of time, with a cell for each series
    parsing, labels         cells            -> arrays of numbers and words, in a `spool` on disk

Then its `interpretation` decides what each column means, now that all of it is known:

    columns, counters       a sensor, a text state, or something to leave out
    error_codes, masking    numbers that stand for a missing reading
    holding                 empty cells that mean "unchanged"

Every decision goes into a `summary.Summary`, and `options.ReadOptions` can overrule it.
"""
