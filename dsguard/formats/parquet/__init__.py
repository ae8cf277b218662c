"""Parquet, through pyarrow: tables, with images in binary columns or in Hugging Face's structs."""

from dsguard.formats.base import Format


class Parquet(Format):
    name = "parquet"
    title = "a Parquet file"
    suffixes = (".parquet", ".parq")
    extra = "parquet"
    estimates_sizes = True

    def recognises(self, head: bytes) -> bool:
        return head.startswith((b"PAR1", b"PARE"))


FORMAT = Parquet()
