//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/silt/silt/e2e/internal/harness"
)

// A statement that waits for its input is as long as the test likes.
func TestALongStatementShowsItsTimeOnATerminal(t *testing.T) {
	t.Parallel()
	silt := harness.NewSilt(t)
	command := fmt.Sprintf(`(until grep -q 'statement: [0-9]' shown; do sleep 0.1; done; echo n; echo 7) | '%s' sql -w lake "SELECT n + 1 AS m FROM read_csv('-')"`, harness.Binary(t))
	shown := runIn(t, silt.Dir, []string{"TERM=xterm"}, "script", "--quiet", "--return", "--flush", "--command", command, "shown")
	const erase = "\r\x1b[J"
	if !regexp.MustCompile(`running the statement: \d+s`).MatchString(shown) || !strings.HasSuffix(shown, erase+"m\r\n-\r\n8\r\n(1 row)\r\n") {
		t.Errorf("the terminal got %q", shown)
	}
}
