//go:build !linux

package process

// terminateAllButFilters cannot tell on this system which processes are filters, and so spares none.
func (t *tree) terminateAllButFilters(bool) (terminateFilters func()) {
	t.terminate()
	return nil
}
