package state

import "encoding/binary"

// A packer builds a list of names and values. Neighbouring links mostly differ in the middle, so a
// name is written as the lengths of the head and tail that it shares with the one before, and the
// rest. An empty value repeats the one before. Two lists joined are a list.
type packer struct {
	list []byte
	last string
}

func (p *packer) reset() { p.list, p.last = p.list[:0], "" }

func (p *packer) add(name string, value []byte) {
	head := sharedPrefix(p.last, name)
	tail := sharedSuffix(p.last[head:], name[head:])
	list := binary.AppendUvarint(p.list, uint64(head))
	list = binary.AppendUvarint(list, uint64(tail))
	list = appendText(list, name[head:len(name)-tail])
	list = binary.AppendUvarint(list, uint64(len(value)))
	list = append(list, value...)
	p.list, p.last = list, name
}

func sharedSuffix(a, b string) int {
	most := min(len(a), len(b))
	a, b = a[len(a)-most:], b[len(b)-most:]
	i := most
	for i >= 8 && a[i-8:i] == b[i-8:i] {
		i -= 8
	}
	for i > 0 && a[i-1] == b[i-1] {
		i--
	}
	return most - i
}

// unpack visits the entries of a list. A name is valid only during its visit.
func unpack(list string, visit func(name []byte, value string)) error {
	var last, name []byte
	var value string
	for d := (decoder{rest: list}); d.rest != ""; last, name = name, last {
		head, tail, middle := d.uvarint(), d.uvarint(), d.text()
		if changed := d.text(); changed != "" {
			value = changed
		}
		size := uint64(len(last))
		if d.err != nil || head > size || tail > size-head {
			return errCorrupt
		}
		name = append(append(append(name[:0], last[:head]...), middle...), last[size-tail:]...)
		visit(name, value)
	}
	return nil
}
