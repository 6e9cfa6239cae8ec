package policy

import (
	"net/http"
	"slices"

	"github.com/spidergate/spidergate/internal/links"
)

// A Response is an origin's answer, as hooks see it.
type Response struct {
	Request *Request

	reply    Reply
	policy   ReferrerPolicy
	chain    *chain
	readPage bool
	bodyErr  error
}

// Status returns the HTTP status.
func (r *Response) Status() int {
	r.readPage = true
	return r.reply.Status
}

// Header returns the headers. Edits reach the crawler.
func (r *Response) Header() http.Header {
	r.readPage = true
	return r.reply.Header
}

// IsHTML reports whether the response is a page whose links are judged.
func (r *Response) IsHTML() bool { return r.reply.HTML }

// IsRedirect reports whether the response sends the crawler elsewhere.
func (r *Response) IsRedirect() bool {
	return r.reply.Status/100 == 3 && r.reply.Status != http.StatusNotModified && r.reply.Header["Location"] != nil
}

// Body returns the body with its content coding undone. It must not be changed or kept. Asking makes
// the proxy hold a body that it would have streamed, and one past limits.page_bytes is an error.
func (r *Response) Body() ([]byte, error) {
	r.readPage = true
	if r.reply.Body == nil {
		return nil, nil
	}
	body, err := r.reply.Body()
	r.bodyErr = err
	return body, err
}

// Text returns the body as UTF-8.
func (r *Response) Text() (string, error) {
	body, err := r.Body()
	if err != nil {
		return "", err
	}
	return links.Decode(body, r.reply.Header.Get("Content-Type")), nil
}

// Follow returns a link from this response, to add to a Result. An added link is judged and recorded
// like the page's own, and is listed in the frontier.
func (r *Response) Follow(href string) (*Request, error) {
	target, err := r.Request.URL.Resolve(href)
	if err != nil {
		return nil, err
	}
	link := new(Request)
	r.follow(link, target, Link)
	return link, nil
}

func (r *Response) follow(child *Request, target URL, kind Kind) {
	*child = Request{URL: target, ReferrerPolicy: r.policy, section: r.chain.sectionOf(target), link: -1}
	child.descend(r.Request, kind)
	child.DryRun = r.Request.DryRun
}

// An Item is scraped data: any value that encoding/json can write.
type Item any

// A Result is the links and items that a response gave.
type Result struct {
	Requests []*Request
	Items    []Item
}

// Filter drops each link for which judge returns a Verdict, which then explains the drop.
func (r *Result) Filter(judge func(*Request) *Verdict) {
	r.Requests = slices.DeleteFunc(r.Requests, func(req *Request) bool {
		req.verdict = judge(req)
		return req.verdict != nil
	})
}
