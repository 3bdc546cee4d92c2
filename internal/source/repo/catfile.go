package repo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
)

// ObjectID is the hash by which git knows a file or a tree. Equal IDs mean equal content.
type ObjectID string

type object struct {
	id   ObjectID
	kind string
	size int64
}

var errNoObject = errors.New("no such object")

// catFile is a long-lived "git cat-file", which answers one question at a time.
type catFile struct {
	git  git
	mode string

	mutex   sync.Mutex
	process *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Reader
}

// ask finds an object by any name that git understands. With "--batch", read gets its content.
func (c *catFile) ask(name string, read func(object, io.Reader) error) (object, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	found, err := c.header(name)
	if err == nil && read != nil {
		content := &io.LimitedReader{R: c.output, N: found.size}
		readErr := read(found, content)
		if _, err = c.output.Discard(int(content.N) + 1); err == nil {
			return found, readErr
		}
	}
	if err != nil && !errors.Is(err, errNoObject) {
		c.kill()
		return object{}, fmt.Errorf("%w: git cat-file %s: %w", errDamaged, name, err)
	}
	return found, err
}

func (c *catFile) header(name string) (object, error) {
	if c.process == nil {
		if err := c.start(); err != nil {
			return object{}, err
		}
	}
	if _, err := io.WriteString(c.input, name+"\n"); err != nil {
		return object{}, err
	}
	line, err := c.output.ReadString('\n')
	if err != nil {
		return object{}, err
	}
	fields := strings.Fields(line)
	size, err := strconv.ParseInt(fields[len(fields)-1], 10, 64)
	switch {
	case err != nil: // "NAME missing"
	case len(fields) == 3:
		return object{id: ObjectID(fields[0]), kind: fields[1], size: size}, nil
	default: // a symlink that leads nowhere, and then its name
		if _, err := c.output.Discard(int(size) + 1); err != nil {
			return object{}, err
		}
	}
	return object{}, fmt.Errorf("%s: %w", name, errNoObject)
}

func (c *catFile) start() error {
	process := c.git.command(context.Background(), "cat-file", c.mode, "--follow-symlinks")
	// Out of the terminal's reach: it ends when its input closes.
	setApart(process.SysProcAttr)
	input, err := process.StdinPipe()
	if err != nil {
		return err
	}
	output, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	c.process, c.input, c.output = process, input, bufio.NewReaderSize(output, 64<<10)
	return nil
}

func (c *catFile) kill() {
	if c.process != nil {
		_, _ = c.process.Process.Kill(), c.process.Wait() // it holds nothing, and may be dead already
		c.process = nil
	}
}

// stop ends the process. The next question starts another.
func (c *catFile) stop() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.kill()
}

// require is ask for an object that a whole mirror has.
func (c *catFile) require(name string, read func(object, io.Reader) error) (object, error) {
	found, err := c.ask(name, read)
	if errors.Is(err, errNoObject) {
		err = fmt.Errorf("%w: %w", errDamaged, err)
	}
	return found, err
}

func (c *catFile) content(name string, limit int64) (data []byte, err error) {
	_, err = c.require(name, func(_ object, r io.Reader) (err error) {
		data, err = io.ReadAll(io.LimitReader(r, limit))
		return err
	})
	return data, err
}
