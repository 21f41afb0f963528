"""`forget`: finding and erasing all that the store holds of some rows."""
