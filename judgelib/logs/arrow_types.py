"""Arrow's many layouts of the same values, brought down to those that every later step handles."""

import re
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa

# Looking a type up takes long enough to show where files are tiny.
_ALWAYS_SIMPLE = {kind.id for kind in (pa.string(), pa.large_string(), pa.int64())}


def simplify(array: pa.Array) -> pa.Array:
    """The same values, with no text views, dictionaries or extension types but UUIDs."""
    kind = array.type
    if kind.id in _ALWAYS_SIMPLE or (simple := _simple_type(kind)) == kind:
        return array
    if isinstance(array, pa.ExtensionArray):
        return simplify(array.storage).cast(simple)
    if isinstance(array, pa.DictionaryArray):
        return simplify(array.dictionary).take(array.indices)
    return array.cast(simple, safe=False)  # which lets bad UTF-8 through


@lru_cache(maxsize=1024)
def _simple_type(kind: pa.DataType) -> pa.DataType:
    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_simple_type(field.type))

    match kind:
        case pa.UuidType():
            return kind
        case pa.Bool8Type():
            return pa.bool_()
        case pa.BaseExtensionType():
            return _simple_type(kind.storage_type)
        case pa.DictionaryType():
            return _simple_type(kind.value_type)
        case pa.StructType():
            return pa.struct(map(inner, kind))
        case pa.MapType():
            return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
        case pa.ListType():
            return pa.list_(inner(kind.value_field))
        case pa.FixedSizeListType():
            return pa.list_(inner(kind.value_field), kind.list_size)
        case pa.LargeListType():  # list views work as they are, and Arrow casts them wrongly
            return pa.large_list(inner(kind.value_field))
        case pa.TimestampType():
            return kind if _is_known_zone(kind.tz) else pa.timestamp(kind.unit, "UTC")
    simpler = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return simpler.get(kind, kind)


def _is_known_zone(zone: str | None) -> bool:
    """The values are instants, so a zone that Python cannot read can give way to UTC."""
    try:
        return zone is None or bool(re.fullmatch(r"[+-]\d\d:\d\d", zone) or ZoneInfo(zone))
    except ZoneInfoNotFoundError, ValueError, OSError:
        return False
