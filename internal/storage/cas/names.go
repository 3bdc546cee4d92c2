package cas

import (
	"regexp"
	"strings"
)

// windowsDevice matches the names that Windows takes for a device in any folder. Versions before Windows 11 do so
// even if an extension follows.
var windowsDevice = regexp.MustCompile(`(?i)^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[1-9¹²³]) *(\.|$)`)

// windowsNameProblem says why Windows would take a name for something other than one new entry of a folder. It
// returns "" for a good name. Unlike package filepath, it gives the same answer on every system.
func windowsNameProblem(name string) string {
	switch {
	case strings.Contains(name, `\`):
		return "a backslash separates folders"
	case strings.Contains(name, ":"):
		return "a colon names a drive or a stream"
	case strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`<>"|?*`, r) }):
		return `a name cannot have a control character or any of <>"|?*`
	case strings.HasSuffix(name, ".") || strings.HasSuffix(name, " "):
		return "dots and spaces at the end of a name are dropped"
	case windowsDevice.MatchString(name):
		return "that is the name of a device"
	}
	return ""
}
