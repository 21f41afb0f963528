"""Delta and Iceberg tables, read as the Parquet files of one snapshot."""
