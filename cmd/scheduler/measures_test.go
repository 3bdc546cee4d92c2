package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestMeasuresListsANumberWithItsStep(t *testing.T) {
	const tasks = `tasks: {build: {command: 'cat size', measures: {size: {from: '(\d+)'}, lost: {from: 'no(\d+)'}}}}`
	p := newProject(t)
	p.Commit("small", files{"tasks.yaml": tasks, "size": "1000"})
	for i := range 5 {
		p.Commit("as small", files{"other": fmt.Sprint(i)})
	}
	larger := p.Commit("larger", files{"size": "2000"})
	for i := range 5 {
		p.Commit("as large", files{"other": fmt.Sprint(i)})
	}
	s := p.serve("repos: [{url: " + p.Dir + "}]")
	proctest.Eventually(t, "the step is confirmed", func() bool { return strings.Contains(s.runClient(0, "measures", "--json"), `"pairs"`) })
	s.expect(0, "measures", `size +build +2,000`, `size of build .*from 1,000 to 2,000`, larger.Short()+"  larger", "warning: lost of build: no line")
	s.expect(0, "measures size --points 2", `COMMIT +VALUE`)
	s.expect(0, "measures nothing", "There is no such measure")
	s.stop()
}
