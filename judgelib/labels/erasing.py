"""Label records without some rows. A drawn row leaves a blank, since sheets name rows by place."""

from collections.abc import Container

from msgspec.structs import replace

from judgelib.labels.records import FORGOTTEN, DrawnRow, Item, LabelChange


def without(change: LabelChange, ids: Container[str]) -> LabelChange:
    def blanked(item: Item) -> Item:
        return Item("", {}, item.day) if item.id in ids else item

    def erased(row: DrawnRow) -> DrawnRow:
        if row.item.id in ids:
            return DrawnRow(blanked(row.item), row.weight, FORGOTTEN)
        return replace(row, same_as=FORGOTTEN) if row.same_as and row.same_as.id in ids else row

    return replace(
        change,
        items=[item for item in change.items if item.id not in ids],
        viewings=[viewing for viewing in change.viewings if viewing.id not in ids],
        votes=[vote for vote in change.votes if vote.id not in ids],
        placements=[placed for placed in change.placements if placed.id not in ids],
        shown_inline=[id_ for id_ in change.shown_inline if id_ not in ids],
        seen={who: [s for s in rows if s.id not in ids] for who, rows in change.seen.items()},
        withheld=[row for row in change.withheld if row.id not in ids],
        draws=[replace(draw, rows=list(map(erased, draw.rows))) for draw in change.draws],
        audit_samples=[replace(s, items=list(map(blanked, s.items))) for s in change.audit_samples],
    )


def ids_in(change: LabelChange) -> set[str]:
    links = [row.same_as for draw in change.draws for row in draw.rows if row.same_as]
    seen = [row for rows in (*change.seen.values(), change.withheld) for row in rows]
    named = items_in(change), change.votes, change.placements, links, seen
    return {*change.shown_inline, *(own.id for some in (*named, change.viewings) for own in some)}


def items_in(change: LabelChange) -> list[Item]:
    drawn = (row.item for draw in change.draws for row in draw.rows)
    return [*change.items, *drawn, *(item for old in change.audit_samples for item in old.items)]
