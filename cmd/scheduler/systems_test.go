package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/slow"
)

// Cross-compiling would take minutes, so this test only type-checks.
func TestTheProgramHasNoTypeErrorOnOtherSystems(t *testing.T) {
	slow.Test(t)
	root := assert.Must(filepath.Abs("../..")) + string(filepath.Separator)
	// Function bodies in other modules are dropped, because only their declarations matter here.
	parse := func(set *token.FileSet, path string, text []byte) (*ast.File, error) {
		file, err := parser.ParseFile(set, path, text, parser.SkipObjectResolution)
		if err == nil && !strings.HasPrefix(path, root) {
			for _, declaration := range file.Decls {
				if function, ok := declaration.(*ast.FuncDecl); ok {
					function.Body = nil
				}
			}
		}
		return file, err
	}
	for system, processor := range map[string]string{"darwin": "arm64", "windows": "amd64"} {
		t.Run(system, func(t *testing.T) {
			program := assert.Must(packages.Load(&packages.Config{
				Mode:      packages.NeedName | packages.NeedModule | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes,
				Env:       append(os.Environ(), "GOOS="+system, "GOARCH="+processor, "CGO_ENABLED=0"),
				ParseFile: parse,
			}, "."))
			assert.Equal(t, "the program is checked", program[0].Types.Scope().Lookup("main") != nil, true)
			for part := range packages.Postorder(program) {
				if part.Module != nil && part.Module.Main {
					for _, err := range part.Errors {
						t.Error(err)
					}
				}
			}
		})
	}
}
