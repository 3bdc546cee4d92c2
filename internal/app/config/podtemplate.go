package config

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// podTemplateType is a pod template of Kubernetes. Its schema names only the top level.
var podTemplateType = document.NewType(document.Keys[struct{}]{
	document.CustomKey[struct{}]("metadata", "The pod's metadata, as in the template of a Deployment.", document.Types("object"), nil),
	document.CustomKey[struct{}]("spec", "The pod's spec, as in the template of a Deployment.", document.Types("object"), nil),
}.Schema(), readPodTemplate)

func readPodTemplate(r *document.Reader, n *document.Node, what string) *corev1.PodTemplateSpec {
	template := &corev1.PodTemplateSpec{}
	decode(r, n, what, reflect.ValueOf(template).Elem())
	return template
}

// decode reads a value of one of Kubernetes' own types, by the JSON names of its fields. Kubernetes' own
// decoder is not used, because it gives no lines for problems and does not keep a scalar's text.
func decode(r *document.Reader, n *document.Node, what string, to reflect.Value) {
	if n.Kind == document.Null {
		return
	}
	if unmarshaler, has := reflect.TypeAssert[json.Unmarshaler](to.Addr()); has {
		decodeWithUnmarshaler(r, n, what, unmarshaler)
		return
	}
	switch to.Kind() {
	case reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		decode(r, n, what, to.Elem())
	case reflect.Struct:
		fields := document.Fields{}
		addFields(r, to, fields)
		r.Fields(n, what, fields)
	case reflect.Slice:
		for _, item := range r.Items(n, what) {
			to.Set(reflect.Append(to, reflect.Zero(to.Type().Elem())))
			decode(r, item, "each of "+what, to.Index(to.Len()-1))
		}
	case reflect.Map:
		to.Set(reflect.MakeMap(to.Type()))
		for _, entry := range r.Entries(n, what) {
			value := reflect.New(to.Type().Elem()).Elem()
			decode(r, entry.Value, entry.Key, value)
			to.SetMapIndex(reflect.ValueOf(entry.Key).Convert(to.Type().Key()), value)
		}
	case reflect.Bool:
		to.SetBool(r.Bool(n, what))
	case reflect.Int32, reflect.Int64:
		to.SetInt(readSizedInt(r, n, what, to.Type().Bits()))
	case reflect.String:
		to.SetString(r.Text(n, what))
	default:
		r.Errorf(n.Line, "%s cannot be set here", what)
	}
}

// addFields adds a reader for each field of a struct, including the fields of the structs that it embeds.
func addFields(r *document.Reader, to reflect.Value, fields document.Fields) {
	for field, value := range to.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			addFields(r, value, fields)
		case name != "" && name != "-":
			fields[name] = func(n *document.Node) { decode(r, n, name, value) }
		}
	}
}

// readSizedInt reads a signed number of so many bits. Like kubectl, it takes a leading zero to mean octal,
// as in a file's mode.
func readSizedInt(r *document.Reader, n *document.Node, what string, bits int) int64 {
	octal, err := strconv.ParseInt(strings.TrimPrefix(n.Text, "0o"), 8, 32)
	if err == nil && strings.HasPrefix(n.Text, "0") {
		return octal
	}
	highest := int64(1)<<(bits-1) - 1
	return r.Int(n, what, -highest, highest)
}

// decodeWithUnmarshaler reads the scalars that have a syntax of their own: quantities, times, and ports
// that may be numbers or names.
func decodeWithUnmarshaler(r *document.Reader, n *document.Node, what string, to json.Unmarshaler) {
	text := r.Text(n, what)
	data, err := json.Marshal(text)
	if _, notNumber := strconv.Atoi(text); notNumber == nil {
		data = []byte(text)
	}
	if _, isQuantity := to.(*resource.Quantity); isQuantity {
		// The library itself would try to compute a quantity with a huge exponent.
		if _, valid := document.ParseQuantity(text); !valid {
			err = resource.ErrFormatWrong
		}
	}
	if err == nil {
		err = to.UnmarshalJSON(data)
	}
	if err != nil {
		r.Errorf(n.Line, "%s cannot be %q", what, text)
	}
}
