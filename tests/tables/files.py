"""Writes, counts and damages each format that the command reads, with other code than the package's."""

import bz2
import csv
import gzip
import io
import lzma

import pyarrow as pa
import pyarrow.parquet as pq

COMPRESSORS = {
    ".gz": lambda text: gzip.compress(text, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda text: pa.compress(text, "zstd", asbytes=True),
}


def write(frame, path, group_rows=700):
    """`.arrows` is Arrow's stream format. Text is left without its last newline."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        frame.write_parquet(path, row_group_size=group_rows)
    elif path.suffix in (".arrow", ".arrows"):
        table = frame.to_arrow()
        with (pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream)(
            path, table.schema
        ) as writer:
            writer.write_table(table, group_rows)
    else:
        text = frame.write_csv(separator="\t" if ".tsv" in path.name else ",").removesuffix("\n").encode()
        path.write_bytes(COMPRESSORS.get(path.suffix.lower(), bytes)(text))
    return path


def count_rows(path):
    """Raises if the file is not valid."""
    if path.suffix == ".parquet":
        return pq.read_table(path).num_rows
    if path.suffix == ".arrow":
        return pa.ipc.open_file(path.read_bytes()).read_all().num_rows
    if path.suffix == ".arrows":
        return pa.ipc.open_stream(path.read_bytes()).read_all().num_rows
    text = io.StringIO(pa.input_stream(path).read().decode(), newline="")
    rows = csv.reader(text, delimiter="\t" if ".tsv" in path.name else ",", strict=True)
    return sum(any(map(str.strip, row)) for row in rows) - 1


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    path.write_bytes(content)
