package config

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scheduler/scheduler/executor/kubernetes"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// Kubernetes is the settings of an executor, or of a pool with its own laid over them.
type Kubernetes struct {
	kubernetes.Options
	// CAFile is to be read into ServerCA.
	CAFile string
}

var namespaceForm = form{regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`), `up to 63 small letters, digits and "-"`}

// podFields are those that a pool may set too.
func (p *parser) podFields(k *Kubernetes) document.Fields {
	return document.Fields{
		"namespace":        p.formed(&k.Namespace, "namespace", namespaceForm),
		"image":            func(n *document.Node) { k.Image = p.Image(n) },
		"runner_image":     func(n *document.Node) { k.RunnerImage = p.Image(n) },
		"pod_template":     func(n *document.Node) { k.Template = p.podTemplate(n) },
		"node_selectors":   func(n *document.Node) { k.NodeSelectors = p.nodeSelectors(n) },
		"schedule_timeout": func(n *document.Node) { k.ScheduleTimeout = p.Duration(n, "schedule_timeout") },
	}
}

func (p *parser) kubernetes(n *document.Node) *Kubernetes {
	k := &Kubernetes{}
	fields := p.podFields(k)
	fields["kubeconfig"] = func(n *document.Node) { k.Kubeconfig = p.path(p.Text(n, "kubeconfig")) }
	fields["context"] = func(n *document.Node) { k.Context = p.Text(n, "context") }
	fields["ca_file"] = func(n *document.Node) { k.CAFile = p.path(p.Text(n, "ca_file")) }
	fields["server_url"] = func(n *document.Node) {
		k.ServerURL = strings.TrimRight(p.Text(n, "server_url"), "/")
		if u, err := url.Parse(k.ServerURL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.Path != "" || u.User != nil {
			p.Errorf(n.Line, "server_url must be a URL such as https://scheduler.ci.svc, with no path or password")
		}
	}
	p.Fields(n, "kubernetes", fields)
	return k
}

func (p *parser) nodeSelectors(n *document.Node) map[types.Dimension]map[string]string {
	all := map[types.Dimension]map[string]string{}
	for _, entry := range p.Entries(n, "node_selectors") {
		d, labels := types.Dimension(entry.Key), map[string]string{}
		p.checkDimension(d, entry.Line)
		for _, label := range p.Entries(entry.Value, "the labels of "+entry.Key) {
			labels[label.Key] = p.Text(label.Value, "a label's value")
			if problems := append(validation.IsQualifiedName(label.Key), validation.IsValidLabelValue(labels[label.Key])...); len(problems) > 0 {
				p.Errorf(label.Line, "%q is not a node's label: %s", label.Key+"="+labels[label.Key], problems[0])
			}
		}
		all[d] = labels
	}
	return all
}

func (p *parser) podTemplate(n *document.Node) *corev1.PodTemplateSpec {
	template := &corev1.PodTemplateSpec{}
	p.decode(n, "pod_template", reflect.ValueOf(template).Elem())
	return template
}

// decode reads one of Kubernetes' own types by its JSON names, so that each problem has its line.
func (p *parser) decode(n *document.Node, what string, to reflect.Value) {
	if n.Kind == document.Null {
		return
	} else if custom, has := to.Addr().Interface().(json.Unmarshaler); has {
		p.decodeCustom(n, what, custom)
		return
	}
	switch to.Kind() {
	case reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		p.decode(n, what, to.Elem())
	case reflect.Struct:
		p.Fields(n, what, p.fieldsOf(to, document.Fields{}))
	case reflect.Slice:
		for _, item := range p.Items(n, what) {
			to.Set(reflect.Append(to, reflect.Zero(to.Type().Elem())))
			p.decode(item, "each of "+what, to.Index(to.Len()-1))
		}
	case reflect.Map:
		to.Set(reflect.MakeMap(to.Type()))
		for _, entry := range p.Entries(n, what) {
			value := reflect.New(to.Type().Elem()).Elem()
			p.decode(entry.Value, entry.Key, value)
			to.SetMapIndex(reflect.ValueOf(entry.Key).Convert(to.Type().Key()), value)
		}
	case reflect.Bool:
		to.SetBool(p.Bool(n, what))
	case reflect.Int32, reflect.Int64:
		most := int64(1)<<(to.Type().Bits()-1) - 1
		if mode, err := strconv.ParseInt(strings.TrimPrefix(n.Text, "0o"), 8, 32); err == nil && strings.HasPrefix(n.Text, "0") {
			to.SetInt(mode) // as kubectl reads a file's mode
		} else {
			to.SetInt(p.Int(n, what, -most, most))
		}
	case reflect.String:
		to.SetString(p.Text(n, what))
	default:
		p.Errorf(n.Line, "%s cannot be set here", what)
	}
}

func (p *parser) fieldsOf(to reflect.Value, fields document.Fields) document.Fields {
	for field, value := range to.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous && name == "" {
			p.fieldsOf(value, fields)
		} else if name != "" && name != "-" {
			fields[name] = func(n *document.Node) { p.decode(n, name, value) }
		}
	}
	return fields
}

// decodeCustom is for quantities, times, and ports that may be names.
func (p *parser) decodeCustom(n *document.Node, what string, to json.Unmarshaler) {
	text := p.Text(n, what)
	data, err := json.Marshal(text)
	if _, notNumber := strconv.Atoi(text); notNumber == nil {
		data = []byte(text)
	}
	if _, isQuantity := to.(*resource.Quantity); isQuantity {
		if _, valid := document.ParseQuantity(text); !valid {
			err = resource.ErrFormatWrong
		}
	}
	if err != nil || to.UnmarshalJSON(data) != nil {
		p.Errorf(n.Line, "%s cannot be %q", what, text)
	}
}

// Load returns a pool's options, with the certificates of CAFile.
func (k *Kubernetes) Load(pool types.Pool) (kubernetes.Options, error) {
	options := k.Options
	if options.Pool = pool; k.CAFile == "" {
		return options, nil
	}
	data, err := document.ReadFile(k.CAFile)
	// The file may hold a key too, which must not reach a pod.
	for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			options.ServerCA += string(pem.EncodeToMemory(block))
		}
	}
	if err == nil && options.ServerCA == "" {
		err = fmt.Errorf("%s holds no certificate in PEM", k.CAFile)
	}
	return options, err
}
