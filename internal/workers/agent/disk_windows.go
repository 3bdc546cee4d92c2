package agent

import "golang.org/x/sys/windows"

func freeBytes(dir string) (free uint64, _ error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return free, err
}
