"""A compiled check that says of most JPEGs "certainly sound", and of the rest nothing.

A decoder spends its time on coefficients and pixels. A check needs neither: it is enough that the
headers are in order, and that the Huffman codes parse and end exactly on the last block. So:

- `markers` reads the segments, and declines anything unusual.
- `tables` turns a Huffman table into one whose single look-up skips several codes, with their values.
- `plans` folds the place within the unit of blocks into one state, which also picks the next table.
  A step through the data then takes two loads and no branch.
- `sequential` steps through four images at once, since one alone would wait on those loads.
- `progressive` walks one scan at a time, and remembers only which coefficients are not zero.

Whatever is declined goes to libjpeg-turbo, the one source of findings. The rules here must therefore be
at least as strict as those of `encodings.jpeg`, and scripts/fuzz-jpeg tests that they are.

Nothing here allocates, and no index comes from the file without a test against its limit.
"""
