package silt_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"strings"
	"testing"

	"github.com/silt/silt"
	"github.com/silt/silt/config"
)

func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	err := silt.Run(ctx, &config.Config{
		Warehouse: "./lake",
		Kafka:     config.Kafka{Brokers: []string{"localhost:9092"}},
		Tables:    []config.Table{{Name: "orders", Topic: "shop.public.orders"}},
	})
	if err != nil {
		log.Print(err)
	}
}

func TestRunNamesWhatIsMissing(t *testing.T) {
	err := silt.Run(t.Context(), &config.Config{Warehouse: t.TempDir(), Tables: []config.Table{{Name: "orders"}}})
	for _, want := range []string{"kafka.brokers", "tables[0]: give topic"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an error with %q", err, want)
		}
	}
}
