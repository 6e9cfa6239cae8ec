package traffic

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const maxHeadSize = 10 << 20 // net/http's own limit on a response's header

var errHeadTooLong = fmt.Errorf("a header is longer than %d MB", maxHeadSize>>20)

// readHead reads a first line and header fields up to a blank line. Unlike net/textproto it passes
// over a malformed field, since a recording holds whatever an origin sent.
func readHead(r *bufio.Reader) (first string, h http.Header, err error) {
	h = make(http.Header, 8)
	budget := maxHeadSize
	if first, err = readLine(r, &budget); err != nil {
		return first, h, err
	}
	for {
		line, err := readLine(r, &budget)
		if line != "" && err == nil && isFolded(r) {
			line, err = unfold(r, line, &budget)
		}
		if name, value, found := strings.Cut(line, ":"); found {
			addHeader(h, name, value)
		}
		if line == "" || err != nil {
			return first, h, err
		}
	}
}

func isFolded(r *bufio.Reader) bool {
	next, _ := r.Peek(1)
	return len(next) == 1 && (next[0] == ' ' || next[0] == '\t')
}

func unfold(r *bufio.Reader, line string, budget *int) (_ string, err error) {
	parts := []string{line}
	for err == nil && isFolded(r) {
		line, err = readLine(r, budget)
		parts = append(parts, strings.TrimSpace(line))
	}
	return strings.Join(parts, " "), err
}

func readLine(r *bufio.Reader, budget *int) (string, error) {
	var long []byte
	for {
		part, err := r.ReadSlice('\n')
		if *budget -= len(part); *budget < 0 {
			return "", errHeadTooLong
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			long = append(long, part...)
			continue
		}
		if long != nil {
			part = append(long, part...)
		}
		return string(bytes.TrimRight(part, "\r\n")), unexpected(err)
	}
}

// addHeader leaves out what cannot be sent as a header, such as HTTP/2's ":status".
func addHeader(h http.Header, name, value string) {
	name, value = strings.Trim(name, " \t"), strings.Trim(value, " \t\r")
	if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
		h.Add(name, value)
	}
}

// parseStatus returns 0 for anything that net/http could not send on.
func parseStatus(code string) int {
	status, err := strconv.Atoi(code)
	if err != nil || status < 100 || status > 999 {
		return 0
	}
	return status
}

// contentLength returns -1 if h has no usable Content-Length.
func contentLength(h http.Header) int64 {
	n, err := strconv.ParseInt(h.Get("Content-Length"), 10, 64)
	if err != nil || n < 0 {
		return -1
	}
	return n
}

// hasBody reports whether HTTP allows a body in a response of this status to this method.
func hasBody(method string, status int) bool {
	return method != http.MethodHead && status >= http.StatusOK &&
		status != http.StatusNoContent && status != http.StatusNotModified
}

func contentEncoding(h http.Header) string {
	return strings.Join(h["Content-Encoding"], ",")
}
