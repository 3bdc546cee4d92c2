package fuzztest

import (
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
)

// mutator makes variations of seeds. Nothing tells it which inputs reach new code, so it makes only a few changes
// to each. Most variations then stay valid enough to get past a parser's first checks.
type mutator struct {
	random *rand.Rand
	seeds  [][]any
}

var (
	word = regexp.MustCompile(`\w+`)
	// awkwardWords are values at which parsers often go wrong.
	awkwardWords = []string{"", "0", "1", "2", "6", "7", "31", "60", "-1", "255", "4294967296", "9223372036854775807", "1e99", "null", "..", "*"}
	// awkwardMarks are characters that mean something in one of our formats, or that are no text at all.
	awkwardMarks = []string{
		" ", "\t", "\n", "\r\n", "\x00", "\xff", "é", "\u00a0", "\ufeff", "'", `"`, "`", `\`, "/", ".", ",", ":", ": ", "-", "- ",
		"*", "**", "?", "!", "^", "#", "&", "|", "=", "$", "<(", "(", ")", "[", "]", "{", "}",
	}
)

func pick[T any](random *rand.Rand, all []T) T { return all[random.IntN(len(all))] }

// next returns a seed with from one to three changes.
func (m mutator) next() []any {
	args := slices.Clone(pick(m.random, m.seeds))
	for range 1 + m.random.IntN(3) {
		i := m.random.IntN(len(args))
		args[i] = m.change(args[i], pick(m.random, m.seeds)[i])
	}
	return args
}

// change returns a variation of a value. It may borrow from other, which has the same type.
func (m mutator) change(value, other any) any {
	switch value := value.(type) {
	case string:
		return m.changeText(value, other.(string))
	case []byte:
		return []byte(m.changeText(string(value), string(other.([]byte))))
	case bool:
		return other
	}
	// The shift makes small numbers as likely as large ones, and keeps the sign.
	number := int64(m.random.Uint64()) >> m.random.IntN(64)
	return reflect.ValueOf(number).Convert(reflect.TypeOf(value)).Interface()
}

func (m mutator) changeText(text, other string) string {
	from, to := m.span(text)
	var replacement string
	switch m.random.IntN(8) {
	case 0: // The span is deleted.
	case 1:
		replacement = text[from:to] + text[from:to]
	case 2:
		to = from
		replacement = pick(m.random, awkwardMarks)
	case 3:
		to = min(from+1, len(text))
		replacement = string([]byte{byte(m.random.Uint32())})
	case 4, 5:
		replacement = pick(m.random, awkwardWords)
	default:
		start, end := m.span(other)
		replacement = other[start:end]
	}
	return text[:from] + replacement + text[to:]
}

// span chooses a word of a text, or else a few bytes from anywhere in it.
func (m mutator) span(text string) (from, to int) {
	if words := word.FindAllStringIndex(text, -1); len(words) > 0 && m.random.IntN(3) > 0 {
		chosen := pick(m.random, words)
		return chosen[0], chosen[1]
	}
	from = m.random.IntN(len(text) + 1)
	return from, min(from+m.random.IntN(12), len(text))
}
