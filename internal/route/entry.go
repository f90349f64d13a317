package route

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/silt/silt/config"
)

// Entry finds the entry that configures the named table: the one of that name,
// else the first whose template could yield it. The result has the name.
func Entry(tables []config.Table, name string) (config.Table, error) {
	var names []string
	for _, t := range tables {
		if t.Name == name {
			return t, nil
		}
		names = append(names, t.Name)
	}
	for _, t := range tables {
		literals := placeholder.Split(t.Name, -1)
		for i, literal := range literals {
			literals[i] = regexp.QuoteMeta(literal)
		}
		if regexp.MustCompile("^" + strings.Join(literals, ".*") + "$").MatchString(name) {
			t.Name = name
			return t, nil
		}
	}
	return config.Table{}, fmt.Errorf("the config has no table %q, only %s", name, strings.Join(names, ", "))
}
