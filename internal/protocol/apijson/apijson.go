// Package apijson writes the API's messages as JSON, for the service and for the command line alike.
//
// It is protobuf's JSON mapping with the options that scripts want: the fields'
// own names, zero values and empty lists written out, and all numbers as numbers.
package apijson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Marshal writes a message, with its fields in the order of their definition.
func Marshal(message proto.Message) ([]byte, error) {
	var w writer
	w.encoder = json.NewEncoder(&w.Buffer)
	w.encoder.SetEscapeHTML(false)
	w.message(message.ProtoReflect())
	return w.Bytes(), w.err
}

type writer struct {
	bytes.Buffer
	encoder *json.Encoder
	err     error
}

func (w *writer) message(m protoreflect.Message) {
	if t, isTime := m.Interface().(*timestamppb.Timestamp); isTime {
		w.scalar(protoreflect.ValueOfString(t.AsTime().Format(time.RFC3339Nano)))
		return
	}
	w.WriteByte('{')
	for i, fields, comma := 0, m.Descriptor().Fields(), ""; i < fields.Len(); i++ {
		field := fields.Get(i)
		if field.HasPresence() && !m.Has(field) {
			continue
		}
		w.WriteString(comma + `"` + field.TextName() + `":`)
		if comma = ","; !field.IsList() {
			w.value(field, m.Get(field))
			continue
		}
		w.WriteByte('[')
		for j, list := 0, m.Get(field).List(); j < list.Len(); j++ {
			if j > 0 {
				w.WriteByte(',')
			}
			w.value(field, list.Get(j))
		}
		w.WriteByte(']')
	}
	w.WriteByte('}')
}

func (w *writer) value(field protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch field.Kind() {
	case protoreflect.MessageKind:
		w.message(value.Message())
	case protoreflect.BytesKind:
		w.scalar(protoreflect.ValueOfString(base64.StdEncoding.EncodeToString(value.Bytes())))
	default:
		w.scalar(value)
	}
}

func (w *writer) scalar(value protoreflect.Value) {
	if err := w.encoder.Encode(value.Interface()); err != nil {
		w.err = err
	} else {
		w.Truncate(w.Len() - len("\n"))
	}
}

// Codec is a connect.Codec under one of JSON's names. It refuses unknown fields, which are mostly typing errors.
type Codec string

// Name implements connect.Codec.
func (c Codec) Name() string { return string(c) }

// Marshal implements connect.Codec.
func (Codec) Marshal(message any) ([]byte, error) { return Marshal(message.(proto.Message)) }

// Unmarshal implements connect.Codec.
func (Codec) Unmarshal(data []byte, message any) error {
	if len(data) == 0 {
		return nil
	}
	return protojson.Unmarshal(data, message.(proto.Message))
}
