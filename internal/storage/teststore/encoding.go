package teststore

import (
	"bytes"
	"compress/zlib"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Chunks, sets and details are compressed with zlib. Their content begins with the number of its format, and goes on
// with fields. A number is an unsigned varint, and a text is its length followed by its bytes.

const (
	format = 1
	// maxContentBytes is far above the size of anything that is saved. It stops a damaged record from filling the memory.
	maxContentBytes = 64 << 20
)

// hash is the SHA-256 of a chunk's or a set's content before compression.
type hash [sha256.Size]byte

func (h hash) String() string { return hex.EncodeToString(h[:]) }

func parseHash(id types.Fingerprint) (hash, error) {
	decoded, err := hex.DecodeString(string(id))
	if err != nil || len(decoded) != sha256.Size {
		return hash{}, fmt.Errorf("%w: %.80q is not the ID of a list of tests", ErrNotFound, id)
	}
	return hash(decoded), nil
}

// encoder builds the content of a record.
type encoder []byte

func newEncoder() encoder { return encoder{format} }

func (e *encoder) number(n int) { *e = binary.AppendUvarint(*e, uint64(n)) }

func (e *encoder) text(s string) {
	e.number(len(s))
	*e = append(*e, s...)
}

// decoder reads the fields of a record's content. After an error, it yields zero values. All texts that it returns
// are parts of one string, which saves an allocation for each.
type decoder struct {
	rest string
	err  error
}

func newDecoder(content []byte) *decoder {
	d := &decoder{rest: string(content)}
	if found := d.number(); d.err == nil && found != format {
		d.err = fmt.Errorf("it has format %d, and this version of scheduler reads format %d", found, format)
	}
	return d
}

func (d *decoder) more() bool { return d.err == nil && d.rest != "" }

func (d *decoder) number() int {
	n, size := binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen32)]))
	if d.err == nil && (size <= 0 || n >= 1<<31) {
		d.err = errors.New("a number is cut off or too large")
	}
	if d.err != nil {
		return 0
	}
	d.rest = d.rest[size:]
	return int(n)
}

func (d *decoder) text() string {
	size := d.number()
	if size > len(d.rest) {
		d.err = errors.New("a text is cut off")
		return ""
	}
	text := d.rest[:size]
	d.rest = d.rest[size:]
	return text
}

// compressor compresses one record after another. It exists because a zlib.Writer is costly to make.
type compressor struct{ writer *zlib.Writer }

func (c *compressor) compress(content []byte) []byte {
	var out bytes.Buffer
	if c.writer == nil {
		c.writer = zlib.NewWriter(&out)
	}
	c.writer.Reset(&out)
	// Writing to memory cannot fail.
	_, _ = c.writer.Write(content)
	_ = c.writer.Close()
	return out.Bytes()
}

// decompress ignores whatever follows the end of the compressed stream.
func decompress(value []byte) ([]byte, error) {
	reader, err := zlib.NewReader(bytes.NewReader(value))
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(reader, maxContentBytes+1))
	if len(content) > maxContentBytes {
		return nil, fmt.Errorf("it holds more than %d bytes", maxContentBytes)
	}
	return content, err
}

// decompressShared returns the content of a chunk or a set, which must have the hash that it is stored under.
func decompressShared(h hash, value []byte) ([]byte, error) {
	content, err := decompress(value)
	if err == nil && sha256.Sum256(content) != h {
		return nil, errors.New("its content does not match its key")
	}
	return content, err
}

func encodeChunk(tests []testresult.Test) []byte {
	e := newEncoder()
	for _, test := range tests {
		e.text(string(test.Name))
		e.number(int(test.Status))
		e.text(test.Selector)
		e.text(test.File)
	}
	return e
}

func decodeChunk(content []byte, size int) (*testresult.Chunk, error) {
	d := newDecoder(content)
	tests := make([]testresult.Test, 0, min(size, len(content)))
	for d.more() {
		name, status := d.text(), d.number()
		if status > int(testresult.Failed) {
			return nil, fmt.Errorf("a test has the unknown status %d", status)
		}
		tests = append(tests, testresult.Test{Name: types.TestName(name), Status: testresult.Status(status), Selector: d.text(), File: d.text()})
	}
	if d.err != nil {
		return nil, d.err
	}
	if len(tests) != size || size == 0 {
		return nil, fmt.Errorf("it has %d tests, and its list says %d", len(tests), size)
	}
	return testresult.NewChunk(tests), nil
}

// chunkRef is one entry of a set's list of chunks. Its size and last name let a reader find one test, and that
// test's index, in a single chunk.
type chunkRef struct {
	hash hash
	size int
	last types.TestName
}

func encodeList(refs []chunkRef) []byte {
	e := newEncoder()
	for _, ref := range refs {
		e.text(string(ref.hash[:]))
		e.number(ref.size)
		e.text(string(ref.last))
	}
	return e
}

func decodeList(content []byte) (refs []chunkRef, _ error) {
	d := newDecoder(content)
	for d.more() {
		var ref chunkRef
		copy(ref.hash[:], d.text())
		ref.size, ref.last = d.number(), types.TestName(d.text())
		refs = append(refs, ref)
	}
	return refs, d.err
}
