package process

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// handle is a job object. When the supervisor dies it is closed, which kills its processes.
type handle struct {
	job     windows.Handle
	closing sync.Mutex
}

func ownProgram() (string, error) { return os.Executable() }

func claimDescendants(string) {}

// KillStrays has nothing to find: no process outlives its job object.
func KillStrays(string) int { return 0 }

// apart keeps a supervisor from the console's Ctrl+C.
func apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

func executable(path string) (string, bool) {
	found, err := exec.LookPath(path)
	return found, err == nil
}

// spawn starts the command suspended, so that it is in the job before it can start another.
func spawn(c *Command, stdout, stderr *os.File) (*tree, error) {
	program, err := findProgram(c)
	if err != nil {
		return nil, err
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &tree{handle: handle{job: job}, exited: make(chan struct{}), gone: make(chan struct{})}
	cmd := &exec.Cmd{
		Path: program, Args: c.Argv, Dir: c.Dir, Env: c.Env, Stdout: stdout, Stderr: stderr,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED},
	}
	if err = cmd.Start(); err == nil {
		if err = t.adopt(cmd.Process.Pid); err != nil {
			_, _ = cmd.Process.Kill(), cmd.Wait() // err says what matters
		}
	}
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	go t.await(cmd)
	return t, nil
}

func (t *tree) adopt(pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }() // it was only borrowed
	if err := windows.AssignProcessToJobObject(t.job, process); err != nil {
		return err
	}
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// await kills what the leader leaves behind at once: Windows has no way to ask a process to end.
func (t *tree) await(cmd *exec.Cmd) {
	_ = cmd.Wait() // the exit code tells
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	_ = windows.QueryInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)), nil) // else the peak is unknown
	t.exit = Exit{Code: cmd.ProcessState.ExitCode(), PeakMemoryBytes: int64(limits.PeakJobMemoryUsed)}
	t.kill()
	t.closing.Lock()
	_, t.job = windows.CloseHandle(t.job), 0 // it is not used again
	t.closing.Unlock()
	close(t.gone)
	close(t.exited)
}

func (t *tree) ask() { t.kill() }

func (t *tree) kill() {
	t.closing.Lock()
	defer t.closing.Unlock()
	if t.job != 0 {
		_ = windows.TerminateJobObject(t.job, 128+9) // they may just have ended
	}
}

func orderPipe() *os.File { return os.Stdin }
