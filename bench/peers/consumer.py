"""Reads Debezium JSON from Kafka in batches, with Arrow's parser."""

import io
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj
from confluent_kafka import Consumer, TopicPartition

BATCH_ROWS = 500_000


def values(broker: str, topic: str, starts: Sequence[int], ends: Sequence[int]) -> Iterator[list[bytes]]:
    """Yields the values from the offsets to the topic's ends, without tombstones."""
    settings = {
        "bootstrap.servers": broker,
        "group.id": "peer",
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 5,
    }
    consumer = Consumer(settings)
    consumer.assign([TopicPartition(topic, p, offset) for p, offset in enumerate(starts)])
    left = sum(ends) - sum(starts)
    batch: list[bytes] = []
    while left:
        messages = consumer.consume(min(left, 20_000), 0.1)
        left -= len(messages)
        batch += filter(None, (m.value() for m in messages))
        if len(batch) >= BATCH_ROWS or not left:
            yield batch
            batch = []
    consumer.close()


def fold(batch: list[bytes], schema: pa.Schema, key: Sequence[str]) -> tuple[pa.Table, pa.Table]:
    """Returns each key's last row, and the keys whose last change is a delete."""
    envelope = pa.schema(
        {"before": pa.struct([schema.field(name) for name in key]), "after": pa.struct(list(schema))}
    )
    options = pj.ParseOptions(explicit_schema=envelope, unexpected_field_behavior="ignore")
    events = pj.read_json(io.BytesIO(b"\n".join(batch)), parse_options=options)
    keys = pa.table(
        {
            name: pc.coalesce(*(pc.struct_field(events[image], name) for image in ("after", "before")))
            for name in key
        }
    )
    numbered = keys.append_column("n", pa.arange(0, len(keys)))
    last = numbered.group_by(list(key)).aggregate([("n", "max")])
    after = events["after"].take(last["n_max"])
    return pa.Table.from_struct_array(after.drop_null()), last.filter(after.is_null()).select(list(key))
