package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/proxy/upstream"
)

// respond fetches the response, shows it to policy, and gives it the body that the crawler gets.
func (f *flow) respond(req *http.Request) (*http.Response, error) {
	withheld := f.withholdValidators(req)
	resp, err := f.roundTripWhole(req)
	if err != nil {
		return nil, err
	}
	if f.upload != nil {
		f.upload.answered()
	}
	src := &f.source
	src.open(resp)
	switched := resp.StatusCode == http.StatusSwitchingProtocols
	if switched && !isWebSocket(resp.Header) {
		return nil, &upstream.Error{Type: "http_upgrade_failed", Err: errors.New("the origin switched to a protocol other than WebSocket")}
	}
	cleanResponse(resp.Header)
	bodyless := switched || req.Method == http.MethodHead || resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified
	if limit := f.transfer.MaxSize; limit > 0 && resp.ContentLength > limit && !bodyless {
		return nil, pastMaxSize(limit)
	}
	f.endless = switched || mediaType(resp.Header) == "text/event-stream"

	label, partial := labelOf(resp.Header), resp.StatusCode == http.StatusPartialContent
	reply := policy.Reply{Status: resp.StatusCode, Header: resp.Header}
	if !bodyless && !f.endless {
		reply.Body = src.decodedBody
		if reply.HTML = label == isHTML; label == unlabelled || label == generic {
			if reply.HTML, err = src.looksLikeHTML(); err != nil {
				return nil, err
			}
		}
		src.isPage = reply.HTML
		src.lenient = !f.transfer.Enforces || reply.HTML && (label == generic || partial || isAttachment(resp.Header))
	}
	knownAsFile := f.exchange.KnownAsFile()
	answer, err := f.exchange.Respond(f.ctx, reply)
	if errors.Is(err, policy.ErrTooManyLinks) {
		err = &upstream.Error{Type: bodyTooLarge, Err: fmt.Errorf("the page is past limits.page_links (%d): %w", f.engine.MaxLinks, err)}
		if src.lenient {
			f.exchange.Fail(f.ctx, resp.StatusCode, "", err)
			err = nil
		}
	}
	if f.unwatch(); err != nil {
		return nil, err
	}

	if answer.Errback != nil {
		markFailed(resp, answer.Errback)
	}
	rewritable := f.transfer.Rewrites && label != generic && !partial && !mustStayWhole(resp.Header)
	switch block := answer.Block; {
	case block != nil && (block.Failed || switched):
		refusal := refusalFor(block)
		refusal.Status = max(refusal.Status, http.StatusInternalServerError)
		return f.answer(refusal), nil
	case block != nil:
		replaceWithNote(resp, block)
	case switched:
		setWebSocket(resp.Header)
	case resp.StatusCode == http.StatusNotModified:
		if resp.Body = http.NoBody; rewritable && !knownAsFile {
			keepStoredPageTrue(req.Header, resp.Header)
		}
	case resp.StatusCode == http.StatusNoContent:
		resp.Body = http.NoBody
		delete(resp.Header, "Content-Length") // an HTTP/2 crawler would wait for that much
	case bodyless:
		if resp.Body = http.NoBody; rewritable && label == isHTML && req.Method == http.MethodHead {
			markRewritten(resp.Header) // the length of what GET would send is not known
		}
	case !reply.HTML && withheld.match(resp):
		notModified(resp)
	case rewritable && len(answer.Edits) > 0:
		if src.holdsLinks() {
			answer.Edits = slices.Clone(answer.Edits) // they are to outlive the exchange
		}
		page := newRewrittenPage(f, src.decoded, answer.Edits)
		markRewritten(resp.Header)
		resp.Body, resp.ContentLength = page, page.length
		resp.Header["Content-Length"] = []string{strconv.FormatInt(page.length, 10)}
	default:
		src.prepare(resp)
	}
	return resp, nil
}

func pastMaxSize(limit int64) error {
	return &upstream.Error{Type: bodyTooLarge, Err: fmt.Errorf("the body is larger than DOWNLOAD_MAXSIZE (%d)", limit)}
}
