package policy

import (
	"net/http"
	"reflect"
	"slices"
)

// usualCompany stands for the number of a page's links where no note gives it.
const usualCompany = 256

// rehearse puts a link that an output hook has not judged under this chain to it now, on a stand-in
// for its page. If the hook turns out to need the page, or the page's other links, its earlier word
// stands.
func (x *Exchange) rehearse(in *instance, earlier *note) error {
	req := &x.Request
	alone, needsPage, err := x.standIn(in, 1)
	switch {
	case needsPage && (x.seenOnPage || err != nil && asVerdict(err) == nil):
		return earlier.replay(req)
	case x.seenOnPage && (err != nil || !alone[0].agrees(earlier)) && x.mindsCompany(in, earlier, alone):
		return earlier.replay(req)
	case err != nil:
		return err
	}
	req.note(in, alone[0]) // so that a redirect inherits these edits, and not the earlier ones
	return alone[0].replay(req)
}

// mindsCompany reports whether a hook treats a link otherwise among copies of itself than alone, as
// one that counts links or goes by their position does.
func (x *Exchange) mindsCompany(in *instance, earlier *note, alone []note) bool {
	among := usualCompany
	if earlier != nil && earlier.Among > 0 {
		among = earlier.Among
	}
	all, needsPage, err := x.standIn(in, among)
	if err != nil || alone == nil {
		return needsPage || (err != nil) != (alone == nil)
	}
	return needsPage || slices.ContainsFunc(all, func(n note) bool { return !n.agrees(&alone[0]) })
}

// agrees reports whether two notes come to the same. A nil one passes the link as it is.
func (n *note) agrees(other *note) bool {
	if other == nil {
		other = new(note)
	}
	return (n.Dropped == "") == (other.Dropped == "") && reflect.DeepEqual(n.edits, other.edits)
}

// standIn runs an output hook, dry, on n copies of the request, and returns what it did to each.
func (x *Exchange) standIn(in *instance, n int) (outcomes []note, needsPage bool, err error) {
	req := &x.Request
	model := *req
	model.DryRun, model.Arrived, model.Method, model.readPage, model.header, model.verdict = true, false, "", false, nil, nil
	before := model.snapshot()
	copies := make([]*Request, n)
	for i := range copies {
		copies[i] = model.Clone()
	}
	page := &Response{chain: x.chain, reply: Reply{Status: http.StatusOK, Header: http.Header{}, HTML: true},
		Request: &Request{URL: req.Parent, Method: http.MethodGet, Depth: max(req.Depth-1, 0), Arrived: true, DryRun: true}}
	result := &Result{Requests: slices.Clone(copies)}
	err = guard(func() error { return in.Output(page, result) })
	needsPage = page.readPage || page.Request.readPage || page.Request.header != nil ||
		slices.ContainsFunc(copies, func(link *Request) bool { return link.readPage })
	if err != nil {
		return nil, needsPage, err
	}

	kept := make(map[*Request]bool, n)
	for _, link := range copies {
		kept[link] = false
	}
	var remade []*Request // links of the hook's own making, for the same URL
	for _, link := range result.Requests {
		if _, given := kept[link]; given {
			kept[link] = true
		} else if link != nil && link.URL.Key() == before.key {
			remade = append(remade, link)
		}
	}
	outcomes = make([]note, n)
	for i, link := range copies {
		if !kept[link] {
			if len(remade) == 0 {
				outcomes[i].Dropped = link.verdict.explain(link)
				continue
			}
			link, remade = remade[0], remade[1:]
		}
		if outcomes[i].edits, err = link.editsSince(&before); err != nil {
			return nil, needsPage, err
		}
	}
	return outcomes, needsPage, nil
}
