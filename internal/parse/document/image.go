package document

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Image is the name of a container image.
var Image = NewType(StringSchema("", "golang:1.26"), readImage)

const maxImageBytes = 512

// imagePattern has no room for a first "-", which would make the name an option.
var imagePattern = regexp.MustCompile(`^[A-Za-z0-9\[][\w.:/@\]+-]*$`)

// localTransports are the prefixes with which Podman takes an image from its own machine's files.
var localTransports = []string{"containers-storage", "dir", "docker-archive", "docker-daemon", "oci", "oci-archive", "ostree", "sif", "tarball"}

// CheckImage returns an error unless a text can be the name of an image in a registry.
func CheckImage(image string) error {
	prefix, rest, hasColon := strings.Cut(image, ":")
	switch {
	case len(image) > maxImageBytes || !imagePattern.MatchString(image):
		return fmt.Errorf(`%.600q is not the name of an image, such as "golang:1.26"`, image)
	case hasColon && slices.Contains(localTransports, prefix):
		return fmt.Errorf("the image %q would be read from a worker's own files; name an image in a registry", image)
	case strings.HasPrefix(rest, "/"):
		return fmt.Errorf(`the image %q must be named without %q, as in "registry.example.com/tools:1"`, image, prefix+"://")
	}
	return nil
}

func readImage(r *Reader, n *Node, _ string) string {
	image := r.Text(n, "an image")
	if err := CheckImage(image); err != nil && n.Kind == Scalar {
		r.Errorf(n.Line, "%v", err)
	}
	return image
}
