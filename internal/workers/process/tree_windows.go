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
	job windows.Handle
	// closing prevents kill from using the job while await closes it.
	closing sync.Mutex
}

func ownProgram() (string, error) { return os.Executable() }

func claimDescendants(string) {}

// KillStrays has nothing to find: no process outlives its job object.
func KillStrays(string) int { return 0 }

// detached shields a supervisor from the console's Ctrl+C.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

func findExecutable(path string) (string, bool) {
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
	err = cmd.Start()
	if err == nil {
		err = t.adopt(cmd.Process.Pid)
		if err != nil {
			// The error of adopt is the one to report.
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	}
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	go t.await(cmd)
	return t, nil
}

// adopt puts a suspended process in the job, and resumes it.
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
	defer func() { _ = windows.CloseHandle(process) }() // The job keeps the process without this handle.
	if err := windows.AssignProcessToJobObject(t.job, process); err != nil {
		return err
	}
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// await waits for the leader, and then at once kills what it has left behind, since Windows has no way to ask a process to end.
func (t *tree) await(cmd *exec.Cmd) {
	_ = cmd.Wait() // The exit code is enough to judge the result.
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	_ = windows.QueryInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)), nil) // If this fails, the peak is unknown.
	t.exit = Exit{Code: cmd.ProcessState.ExitCode(), PeakMemoryBytes: int64(limits.PeakJobMemoryUsed)}
	t.kill()
	t.closing.Lock()
	_ = windows.CloseHandle(t.job) // The job is not used again.
	t.job = 0
	t.closing.Unlock()
	close(t.gone)
	close(t.exited)
}

func (t *tree) terminate() { t.kill() }

func (t *tree) kill() {
	t.closing.Lock()
	defer t.closing.Unlock()
	if t.job != 0 {
		_ = windows.TerminateJobObject(t.job, 128+9) // The processes may have just ended.
	}
}

func orderPipe() *os.File { return os.Stdin }
