//go:build e2e

// Package e2e tests the real binary against real servers and other people's
// readers. See docs/testing.md.
package e2e

import (
	"testing"

	"github.com/silt/silt/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
