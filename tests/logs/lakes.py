"""Tables written by deltalake and pyiceberg, and the deletes that only other engines write."""

import base64
import json
import zlib
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyiceberg import manifest as manifests
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyroaring import BitMap64


def bitmap(rows):
    """As both formats store a deletion vector."""
    return b"\xd1\xd3\x39\x64" + BitMap64(rows).serialize()


def framed(blob):
    return len(blob).to_bytes(4) + blob + zlib.crc32(blob).to_bytes(4)


class Delta:
    def __init__(self, folder, **options):
        self.folder, self.options = folder, options

    @property
    def table(self):
        return DeltaTable(self.folder)

    def append(self, rows):
        write_deltalake(self.folder, rows, mode="append", **self.options)

    def overwrite(self, rows):
        write_deltalake(self.folder, rows, mode="overwrite")

    def delete(self, condition):
        self.table.delete(condition)

    def compact(self):
        self.table.optimize.compact()

    def actions(self, kind):
        logs = sorted((self.folder / "_delta_log").glob("*.json"))
        lines = (json.loads(line) for log in logs for line in log.read_text().splitlines())
        return [line[kind] for line in lines if kind in line]

    def commit(self, *actions):
        log = self.folder / f"_delta_log/{self.table.version() + 1:020}.json"
        log.write_text("\n".join(map(json.dumps, actions)))

    def mark_deleted(self, rows):
        """In the last file, by a deletion vector."""
        added, name, blob = self.actions("add")[-1], uuid4(), bitmap(rows)
        (self.folder / f"deletion_vector_{name}.bin").write_bytes(b"\x01" + framed(blob))
        vector = {"storageType": "u", "pathOrInlineDv": base64.z85encode(name.bytes).decode()}
        vector |= {"offset": 1, "sizeInBytes": len(blob), "cardinality": len(rows)}
        self.commit({"remove": added}, {"add": added | {"deletionVector": vector}})


class Iceberg:
    def __init__(self, folder, catalog_folder=None, **properties):
        self.folder, self.table = folder, None
        uri = f"sqlite:///{catalog_folder or folder.parent}/catalog.db"
        self.catalog = SqlCatalog("lake", uri=uri, **properties)
        self.catalog.create_namespace_if_not_exists("logs")

    def create(self, schema, **properties):
        self.table = self.catalog.create_table(
            "logs.traces", schema, str(self.folder), properties=properties
        )
        return self.table

    def append(self, rows):
        (self.table or self.create(rows.schema)).append(rows)

    def overwrite(self, rows):
        self.table.overwrite(rows)

    def delete(self, condition):
        self.table.delete(condition)

    def compact(self):
        """pyiceberg has no compaction of its own."""
        self.table.overwrite(self.table.scan().to_arrow())

    def mark_deleted(self, rows, how="positions"):
        """In the last file, by position deletes, a deletion vector or equality deletes."""
        data = next(iter(self.table.scan().plan_files())).file
        path, fields = Path(self.folder) / f"data/{uuid4()}", {"content": 1}
        if how == "vector":
            blob = framed(bitmap(rows))
            path.write_bytes(b"PFA1" + blob)
            fields |= {"content_offset": 4, "content_size_in_bytes": len(blob)}
            fields |= {"file_format": "PUFFIN", "referenced_data_file": data.file_path}
        else:
            paths = [data.file_path] * len(rows) + ["~another"]
            pq.write_table(pa.table({"file_path": paths, "pos": [*rows, 1]}), path)
            fields |= {"file_format": "PARQUET", "content": 2 if how == "equality" else 1}
        fields |= {"file_path": str(path), "partition": data.partition, "record_count": len(rows)}
        self._commit(manifests.DataFile.from_args(3, file_size_in_bytes=1, **fields))

    def _commit(self, deletes):
        table, parent = self.table, self.table.current_snapshot()
        number, id_ = parent.sequence_number + 1, parent.snapshot_id ^ 1 << parent.sequence_number
        manifest, listed = (f"{self.folder}/metadata/{uuid4()}.avro" for _ in range(2))
        file = manifests.data_file_with_partition(table.spec().partition_type(table.schema()), 3)
        schema = manifests.manifest_entry_schema_with_data_file(3, file)
        with AvroOutputFile(table.io.new_output(manifest), schema, "manifest_entry") as writer:
            writer.write_block([manifests.ManifestEntry.from_args(3, status=1, data_file=deletes)])
        counts = ("added", "existing", "deleted")
        own = manifests.ManifestFile.from_args(
            manifest_path=manifest,
            manifest_length=Path(manifest).stat().st_size,
            partition_spec_id=table.spec().spec_id,
            content=1,
            sequence_number=number,
            min_sequence_number=number,
            added_snapshot_id=id_,
            **{f"{how}_{what}_count": 1 for how in counts for what in ("files", "rows")},
        )
        with manifests.write_manifest_list(
            2, table.io.new_output(listed), id_, parent.snapshot_id, number, "null"
        ) as writer:
            writer.add_manifests([*parent.manifests(table.io), own])
        snapshot = Snapshot(
            snapshot_id=id_,
            parent_snapshot_id=parent.snapshot_id,
            sequence_number=number,
            manifest_list=listed,
            summary=Summary(Operation.DELETE),
        )
        main = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=id_)
        self.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), main))
        table.refresh()
