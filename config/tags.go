package config

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// isSection reports whether t is a struct whose fields are keys.
func isSection(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[OrderBy]()
}

// keys yields the fields of a section that have a key.
func keys(section reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(section), func(f reflect.StructField) bool { return key(f) == "" })
}

func key(f reflect.StructField) string { return f.Tag.Get("koanf") }

// applyTags fills the zero fields of a section with their defaults, and checks
// the rules that hold for every key.
func applyTags(r *report, path string, section reflect.Value) {
	for _, f := range keys(section.Type()) {
		v, at := section.FieldByIndex(f.Index), join(path, key(f))
		if text, ok := f.Tag.Lookup("default"); ok && v.IsZero() {
			if err := setScalar(v, text); err != nil {
				r.add(at, "its default %v", err)
			}
		}
		switch {
		case isSection(f.Type):
			applyTags(r, at, v)
		case v.Kind() == reflect.Slice && isSection(f.Type.Elem()):
			for i := range v.Len() {
				applyTags(r, fmt.Sprintf("%s[%d]", at, i), v.Index(i))
			}
		case v.CanInt() && v.Int() < 0, v.CanFloat() && v.Float() < 0:
			r.add(at, "cannot be negative")
		case f.Tag.Get("enum") != "" && !v.IsZero():
			applyEnum(r, at, v, strings.Split(f.Tag.Get("enum"), ","))
		}
	}
}

func applyEnum(r *report, path string, v reflect.Value, words []string) {
	word := strings.ToLower(strings.TrimSpace(v.String()))
	switch {
	case !slices.Contains(words, word):
		r.add(path, "%q is not one of %s%s", v.String(), strings.Join(words, ", "), suggest(word, words))
	case word != v.String():
		v.SetString(word)
	}
}

// setScalar parses text into v. Its error completes a sentence about the text.
func setScalar(v reflect.Value, text string) error {
	if v.Kind() == reflect.String {
		v.SetString(text)
		return nil
	}
	text = strings.TrimSpace(text)
	switch {
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return setScalar(v.Elem(), text)
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := parseDuration(text)
		v.SetInt(int64(d))
		return err
	case v.Type() == reflect.TypeFor[Bytes]():
		b, err := parseBytes(text)
		v.SetInt(int64(b))
		return err
	case v.Kind() == reflect.Bool:
		word := strings.ToLower(text)
		v.SetBool(slices.Contains([]string{"true", "yes", "on", "1"}, word))
		if !v.Bool() && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			return errors.New("is not true or false")
		}
	case v.CanInt():
		// 1e6 and 1000.0 are whole too. 1.000 may mean a thousand, so it is refused.
		x, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
		if err != nil || x != math.Trunc(x) || math.Abs(x) >= 1<<53 || strings.HasSuffix(text, ".000") {
			return errors.New("is not a whole number in range, such as 500000")
		}
		v.SetInt(int64(x))
	case v.CanFloat():
		x, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return errors.New("is not a number")
		}
		v.SetFloat(x)
	default:
		return fmt.Errorf("is not a %s", v.Type())
	}
	return nil
}
