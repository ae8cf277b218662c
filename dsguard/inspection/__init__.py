"""The workers' side of a scan: what a file is, and the facts of a span. It never names a format."""
