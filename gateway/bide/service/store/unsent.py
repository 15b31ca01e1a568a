"""A site's samples in their order of arrival, for forwarding."""

from collections.abc import Iterator

from bide.service.store.writer import Store


def arrivals_after(store: Store, after_id: int) -> Iterator[tuple[int, int, str]]:
    """The id, time of arrival and JSON of each sample after `after_id`."""
    readings = store._readings
    readings.write()
    return readings.connection.execute(
        "SELECT id, received_ms, sample FROM readings WHERE id > ? AND query = '' ORDER BY id",
        (after_id,),
    )
