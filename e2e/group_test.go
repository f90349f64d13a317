//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/e2e/internal/harness"
)

func TestAGroupServesOneWarehouse(t *testing.T) {
	t.Parallel()
	name, client := harness.Name(t), harness.Client(t, kgo.AllowAutoTopicCreation())
	produce := func() {
		harness.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: name, Key: []byte(`{"id":1}`), Value: []byte(`{"id":1}`)}).FirstErr())
	}
	produce()
	production, trial := harness.NewSilt(t), harness.NewSilt(t)
	for _, silt := range []*harness.Silt{production, trial} {
		silt.Write("silt.yaml", harness.KafkaConfig(t, name)+"warehouse: lake\ntables: [{name: t, topic: "+name+", format: rows}]\n")
	}
	first := production.Start("run")
	first.AwaitCommitOf(name, produce)
	production.Run("check")

	const remedy = "a kafka.group of its own"
	if result := trial.Try("check"); result.Code != 1 || !strings.Contains(result.Stdout, remedy) {
		t.Errorf("check: %+v", result)
	}
	second := trial.Start("run")
	second.Until(func() error {
		if !strings.Contains(second.Tail(), remedy) {
			return errors.New("the second daemon has not been refused")
		}
		return nil
	})
	first.AwaitCommitOf(name, produce)
	first.Stop()
	second.AwaitCommitOf(name, produce) // now that the group is empty
	second.Stop()
}
