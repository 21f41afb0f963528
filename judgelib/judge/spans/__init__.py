"""The spans of a trace, from any tracing tool, as one transcript."""
