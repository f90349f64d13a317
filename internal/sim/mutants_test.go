package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "build the simulation with each safeguard taken out, and want it to fail")

// A mutant is the product less one safeguard. It exists only as an overlay for
// the compiler, so the product has no switch for it.
var mutants = []struct{ name, file, old, new string }{
	{"the fence", "internal/sink/offsets/offsets.go", "if position.Next != span.From {", "if false {"},
	{"the remap of deletion vectors", "internal/txn/compact.go", "deleted.Or(index.Carry(since, c.skipped[i], base))", "_ = index.Carry"},
	{"the read-back of an unknown outcome", "store/commit.go", "return found == d.seal, nil", "return found == d.seal && false, nil"},
}

// verdict matches a failure of the model, as opposed to one of the build.
var verdict = regexp.MustCompile(`seed \d+: .*`)

func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", "..", m.file))
			if err != nil {
				t.Fatal(err)
			}
			source, err := os.ReadFile(path)
			if n := strings.Count(string(source), m.old); err != nil || n != 1 {
				t.Fatalf("%s has %q %d times (%v): bring the mutant up to date", m.file, m.old, n, err)
			}
			if !*runMutants {
				t.Skip("needs -mutants")
			}
			dir := t.TempDir()
			patched, overlay := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
			replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{path: patched}}) // strings always encode
			for name, content := range map[string]string{patched: strings.Replace(string(source), m.old, m.new, 1), overlay: string(replace)} {
				if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", ".", "-run", "Seeds", "-seeds", "2000").CombinedOutput()
			if err == nil || !verdict.Match(output) {
				t.Fatalf("the simulation did not catch it: %v\n%s", err, output)
			}
			t.Logf("caught by %s", verdict.Find(output))
		})
	}
}
