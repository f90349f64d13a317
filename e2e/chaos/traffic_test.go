//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/e2e/internal/harness"
)

const keysPerTopic = 5000

// A source plays one database table, and remembers what its Delta tables must hold.
type source struct {
	topic   string
	current map[int]int // by key, the number of its last change
	log     harness.Rows
}

func newSource(topic string) *source {
	return &source{topic: topic, current: map[int]int{}, log: harness.Rows{Columns: []string{"id", "n"}}}
}

// change returns the records of one random change.
func (s *source) change(random *rand.Rand) []*kgo.Record {
	id, n := random.IntN(keysPerTopic), len(s.log.Cells)
	if _, exists := s.current[id]; !exists || random.IntN(4) > 0 {
		s.current[id] = n
		s.log.Add(id, n)
		return []*kgo.Record{upsert(s.topic, id, n)}
	}
	delete(s.current, id)
	s.log.Add(id, nil)
	key := fmt.Appendf(nil, `{"id":%d}`, id)
	return []*kgo.Record{
		{Topic: s.topic, Key: key, Value: fmt.Appendf(nil, `{"op":"d","before":%s,"after":null,"source":{}}`, key)},
		{Topic: s.topic, Key: key},
	}
}

func upsert(topic string, id, n int) *kgo.Record {
	return &kgo.Record{
		Topic: topic,
		Key:   fmt.Appendf(nil, `{"id":%d}`, id),
		Value: fmt.Appendf(nil, `{"op":"u","before":null,"after":{"id":%d,"n":%d},"source":{}}`, id, n),
	}
}

func (s *source) rows() harness.Rows {
	rows := harness.Rows{Columns: s.log.Columns}
	for id, n := range s.current {
		rows.Add(id, n)
	}
	return rows
}

// produce sends changes until ctx ends. The producer is idempotent and never
// gives up, so each record is in Kafka exactly once when it returns.
func produce(ctx context.Context, t *testing.T, client *kgo.Client, sources []*source, random *rand.Rand) {
	for pause(ctx, 50*time.Millisecond) {
		for range *rate / 20 {
			for _, record := range sources[random.IntN(len(sources))].change(random) {
				client.Produce(t.Context(), record, func(_ *kgo.Record, err error) {
					if err != nil && t.Context().Err() == nil {
						t.Errorf("the producer lost a record: %v", err)
					}
				})
			}
		}
	}
	if err := client.Flush(t.Context()); err != nil {
		t.Error(err)
	}
}

// abortTransactions writes changes that no table may show, and says how many.
func abortTransactions(ctx context.Context, brokers []string, sources []*source) (aborted int) {
	for pause(ctx, 3*time.Second) {
		client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.TransactionalID("aborter"), kgo.TransactionTimeout(5*time.Second))
		if err != nil {
			return aborted
		}
		// Whatever fails here, the transaction is never committed, and times out.
		record := upsert(sources[aborted%len(sources)].topic, aborted%keysPerTopic, -1)
		if client.BeginTransaction() == nil && client.ProduceSync(ctx, record).FirstErr() == nil {
			_ = client.EndTransaction(ctx, kgo.TryAbort)
			aborted++
		}
		client.Close()
	}
	return aborted
}

// pause waits, and reports whether ctx still lasts.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
