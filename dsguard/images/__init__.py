"""Bytes in, verdict out. Only this package imports image libraries, each when it is first needed."""

# A worker with this much to check, by either measure, gains more from the JPEG kernel than loading it costs.
BULK_BYTES = 60_000_000
BULK_RECORDS = 5_000
