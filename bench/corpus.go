//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
)

// Every page ends with these links, so that a client can tell whether the proxy filtered it.
const (
	offsiteLink = `<a href="https://offsite.test/canary">`
	onsiteLink  = `<a href="https://localhost/onsite/canary">`
	htmlType    = "text/html; charset=utf-8"
)

// A reply is what the origin answers with.
type reply struct {
	contentType, coding string
	body                []byte
	wire                []byte // the whole HTTP/1.1 response
}

func newReply(contentType, coding string, body []byte) reply {
	var extra string
	if coding != "" {
		extra = "Content-Encoding: " + coding + "\r\n"
	}
	head := fmt.Sprintf("HTTP/1.1 200 OK\r\nDate: Fri, 01 Jan 2027 00:00:00 GMT\r\nServer: bench\r\n"+
		"Cache-Control: no-store\r\nContent-Type: %s\r\n%sContent-Length: %d\r\n\r\n", contentType, extra, len(body))
	wire := append([]byte(head), body...)
	return reply{contentType, coding, wire[len(head):], wire}
}

var absoluteLink = regexp.MustCompile(`(?i)(href=["']?)(?:https?:)?//`)

// makeReplies returns what the origin serves for a kind of workload, in turn.
func makeReplies(kind string, o options) ([]reply, error) {
	switch kind {
	case "small":
		return []reply{newReply("application/json", "", []byte(`"`+strings.Repeat("x", 1022)+`"`))}, nil
	case "bulk":
		return []reply{newReply("application/octet-stream", "", make([]byte, 16<<20))}, nil
	case "index":
		return slices.Repeat([]reply{newReply(htmlType, "", withCanaries(indexPage(200)))}, 44), nil
	case "tiny":
		return []reply{newReply(htmlType, "", withCanaries(append(indexPage(10), strings.Repeat("<p>Some words.</p>", 70)...)))}, nil
	}
	dir := o.pages
	if kind == "docs" {
		dir = o.docs
	}
	pages, err := readPages(dir)
	if err != nil {
		return nil, err
	}
	if kind == "huge" {
		pages = [][]byte{bytes.Join(pages, nil)}
	}
	replies := make([]reply, len(pages))
	for i, page := range pages {
		if replies[i], err = pageReply(kind, page); err != nil {
			return nil, err
		}
	}
	return replies, nil
}

func pageReply(kind string, page []byte) (reply, error) {
	var packed bytes.Buffer
	var packer io.WriteCloser
	var err error
	switch kind {
	case "gzip":
		packer = gzip.NewWriter(&packed)
	case "br":
		packer = brotli.NewWriterLevel(&packed, 5)
	case "zstd":
		packer, err = zstd.NewWriter(&packed)
	case "gbk":
		page, err = encoding.HTMLEscapeUnsupported(simplifiedchinese.GBK.NewEncoder()).Bytes(bytes.ToValidUTF8(page, nil))
		return newReply("text/html; charset=gbk", "", withCanaries(page)), err
	case "onsite":
		page = absoluteLink.ReplaceAll(page, []byte("${1}https://localhost/"))
	}
	if packer == nil || err != nil {
		return newReply(htmlType, "", withCanaries(page)), err
	}
	_, err = packer.Write(withCanaries(page))
	err = errors.Join(err, packer.Close())
	return newReply(htmlType, kind, packed.Bytes()), err
}

func readPages(dir string) (pages [][]byte, err error) {
	names, _ := filepath.Glob(filepath.Join(dir, "*.html"))
	if len(names) == 0 {
		return nil, errors.New("no .html files in " + dir)
	}
	for _, name := range names {
		page, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		pages = append(pages, page)
	}
	return pages, nil
}

func withCanaries(page []byte) []byte {
	end := bytes.LastIndex(page, []byte("</body>"))
	if end < 0 {
		end = len(page)
	}
	return slices.Concat(page[:end], []byte(offsiteLink+"x</a>"+onsiteLink+"x</a>"), page[end:])
}

// indexPage has only relative links, so each copy of it adds that many URLs to a proxy's state.
func indexPage(links int) []byte {
	page := []byte("<!doctype html><title>Index</title><ul>")
	for i := range links {
		page = fmt.Appendf(page, `<li><a href="catalogue/item-%d.html?ref=index">Item %[1]d</a></li>`, i)
	}
	return append(page, "</ul>"...)
}
