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
	harvest  *harvest
	base     URL
	readPage bool
	bodyErr  error
}

// DependOnPage says that an output hook's verdicts rest on something that is gone once the page is,
// such as the Meta of its request. Status, Header, Body, Text and Request.Text say so by themselves.
func (r *Response) DependOnPage() { r.readPage = true }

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

// Join returns the URL that href refers to from this response, minding a page's base element.
func (r *Response) Join(href string) (URL, error) {
	switch {
	case !r.base.IsZero():
	case !r.reply.HTML || r.reply.Body == nil:
		r.base = r.Request.URL
	case r.harvest.scanned:
		r.base = r.harvest.page.Base()
	default:
		body, err := r.Body()
		var page links.Page
		if err == nil {
			err = page.Scan(r.Request.URL, r.reply.Header.Get("Content-Type"), body, DefaultMaxLinks)
		}
		if err != nil {
			return URL{}, err
		}
		r.base = page.Base()
	}
	return r.base.Resolve(href)
}

// Follow returns a link from this response, to add to a Result. An added link is judged and recorded
// like the page's own, and is listed in the frontier.
func (r *Response) Follow(href string) (*Request, error) {
	target, err := r.Join(href)
	if err != nil {
		return nil, err
	}
	link := new(Request)
	r.follow(link, target, Link)
	return link, nil
}

func (r *Response) follow(child *Request, target URL, kind Kind) {
	*child = Request{} // a literal with fields would be built aside, and then copied
	child.URL, child.ReferrerPolicy, child.section, child.link = target, r.policy, r.chain.sectionOf(target), -1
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
