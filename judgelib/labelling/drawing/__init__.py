"""Drawing rows to label: a sheet, the endless stream, and what keeps both blind."""
