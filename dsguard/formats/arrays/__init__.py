"""What HDF5 and NumPy files share: named arrays whose rows are records.

A format describes each array as a StoredArray, whose Source reads rows. The rest happens here:
`parts` finds the row sets and cuts them into spans, `batches` reads a span and `fields` interprets it.
"""
