package upstream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const maxInterimResponses = 100

var errNotHTTP = errors.New("the origin's answer is not HTTP")

// readFinalHead reads the head of the response that ends an exchange, past any such as 100 and 103.
func readFinalHead(r *bufio.Reader, limit int) (*http.Response, error) {
	for range maxInterimResponses {
		resp, err := readHead(r, limit)
		if err != nil || resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			return resp, err
		}
	}
	return nil, protocolError(fmt.Errorf("the origin sent more than %d interim responses", maxInterimResponses))
}

// readHead reads a status line and its header fields, as leniently as crawlers do.
func readHead(r *bufio.Reader, limit int) (*http.Response, error) {
	const longestBlankRun = 8
	for range longestBlankRun { // left by a server that miscounted its last body
		if next, _ := r.Peek(1); len(next) == 0 || next[0] != '\r' && next[0] != '\n' {
			break
		}
		_, _ = r.Discard(1) // it has just been peeked
	}
	if start, _ := r.Peek(len("HTTP/")); !strings.EqualFold(string(start), "HTTP/"[:len(start)]) {
		return nil, protocolError(fmt.Errorf("%w: it starts with %q", errNotHTTP, start))
	}
	block, err := readBlock(r, limit)
	if err != nil {
		return nil, err
	}
	statusLine, fields, _ := strings.Cut(block, "\n")
	proto, status, _ := strings.Cut(strings.TrimSpace(statusLine), " ")
	status = strings.TrimSpace(status)
	code, err := strconv.Atoi(status[:min(3, len(status))])
	if err != nil || code < 100 || len(status) > 3 && status[3] >= '0' && status[3] <= '9' {
		return nil, protocolError(fmt.Errorf("the origin sent the bad status line %.80q", statusLine))
	}
	resp := &http.Response{Status: status, StatusCode: code, Proto: "HTTP/1.0", ProtoMajor: 1, Header: parseFields(fields)}
	if proto == "HTTP/1.1" {
		resp.Proto, resp.ProtoMinor = proto, 1
	}
	return resp, nil
}

// readBlock reads lines up to an empty one.
func readBlock(r *bufio.Reader, limit int) (string, error) {
	block := make([]byte, 0, 2048)
	for lineStart := 0; ; {
		part, err := r.ReadSlice('\n')
		if len(block)+len(part) > limit {
			return "", headTooLarge(limit)
		}
		block = append(block, part...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return "", fmt.Errorf("the origin closed the connection within a header section: %w", io.ErrUnexpectedEOF)
		case err != nil:
			return "", err
		}
		if line := block[lineStart:]; len(line) == 1 || len(line) == 2 && line[0] == '\r' {
			return string(block[:lineStart]), nil
		}
		lineStart = len(block)
	}
}

func headTooLarge(limit int) error {
	return &Error{Type: "http_response_header_section_size", Err: fmt.Errorf("the response's head is larger than limits.header_bytes (%d)", limit)}
}

// parseFields skips lines that are no field, and mends the others so that any client can read them.
func parseFields(block string) http.Header {
	if strings.Contains(block, "\n ") || strings.Contains(block, "\n\t") {
		block = unfold.Replace(block)
	}
	count := strings.Count(block, "\n")
	header, values := make(http.Header, count+2), make([]string, 0, count)
	for line := range strings.Lines(block) {
		name, value, ok := strings.Cut(line, ":")
		if name = textproto.TrimString(name); !ok || !httpguts.ValidHeaderFieldName(name) {
			continue
		}
		if value = textproto.TrimString(value); !httpguts.ValidHeaderFieldValue(value) {
			value = blankControls(value)
		}
		name = textproto.CanonicalMIMEHeaderKey(name)
		if earlier, repeated := header[name]; repeated {
			header[name] = append(earlier, value)
		} else {
			values = append(values, value)
			header[name] = values[len(values)-1 : len(values) : len(values)]
		}
	}
	return header
}

var unfold = strings.NewReplacer("\r\n ", " ", "\r\n\t", " ", "\n ", " ", "\n\t", " ")

func blankControls(value string) string {
	mended := []byte(value)
	for i, c := range mended {
		if c < ' ' || c == 0x7f {
			mended[i] = ' '
		}
	}
	return textproto.TrimString(string(mended))
}
