package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest returns a clause that offers the word nearest to wrong, or "".
func suggest(wrong string, words []string) string {
	if word, distance := nearest(wrong, words); distance <= 1+len(wrong)/4 {
		return fmt.Sprintf("; did you mean %s?", word)
	}
	return ""
}

// nearest returns the first of words at the least edit distance from wrong,
// letter case and separators aside.
func nearest(wrong string, words []string) (word string, distance int) {
	const longest = 100 // no key is near this, and the distance is quadratic
	bare := strings.NewReplacer("_", "", "-", "", " ", "")
	wrong = bare.Replace(strings.ToLower(wrong[:min(len(wrong), longest)]))
	distance = 1 << 30
	for _, w := range words {
		if d := levenshtein.ComputeDistance(wrong, bare.Replace(strings.ToLower(w))); d < distance {
			word, distance = w, d
		}
	}
	return word, distance
}
