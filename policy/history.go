package policy

import (
	"context"
	"fmt"

	"github.com/spidergate/spidergate/internal/state"
)

// A history is what the store can tell of a link that this chain has not judged on its page.
type history struct {
	// first is the chain under which the link was recorded, and passed whether that let it through.
	// latest is the one that last had its page, and refetched whether that is another, which noted
	// nothing for the link.
	first, latest     uint32
	passed, refetched bool
}

// memberKey names a record that says that a chain had this very middleware. Passing a link leaves no
// note, so this is how its word is known to stand under a later chain. No URL's key holds a space.
func memberKey(chain uint32, in *instance) string {
	return fmt.Sprintf("chain %x %s %x", chain, in.name, in.fingerprint)
}

type membersRecorded uint32

// recordMembers stores the chain's output hooks, once in each process.
func (x *Exchange) recordMembers(ctx context.Context) error {
	done := membersRecorded(x.chain.fingerprint)
	if _, ok := x.crawl.kept.Load(done); ok || x.Request.DryRun {
		return nil
	}
	batch := state.Batch{Chain: x.chain.fingerprint}
	for _, in := range x.chain.instances {
		if in.Output != nil {
			batch.Links = append(batch.Links, state.Sighting{Key: memberKey(batch.Chain, in), Barred: true})
		}
	}
	err := x.crawl.write(ctx, &batch)
	if err == nil {
		x.crawl.kept.Store(done, true)
	}
	return err
}

// recall gives a link the notes from the latest fetch of its page. Its record has those from the
// first, since a sighting that is no better replaces nothing.
func (x *Exchange) recall(ctx context.Context) (history, error) {
	req := &x.Request
	if req.Kind != Link || x.judged || !x.announced {
		return history{}, nil
	}
	x.keys = [2]string{req.URL.Key(), req.Parent.Key()}
	if err := x.crawl.state.Lookup(ctx, x.keys[:], x.records[:]); err != nil {
		return history{}, stateError(err)
	}
	record, stamp := &x.records[0], x.records[1].Visit.Stamp
	known := history{first: record.Chain, latest: uint32(stamp >> 32), passed: record.Queued}
	if known.refetched = stamp != 0 && known.latest != known.first; !known.refetched {
		return known, nil
	}
	again, err := x.lookUp(ctx, asideKey(req.URL.Key(), req.Parent, known.latest))
	if err != nil || !again.Seen {
		return known, err
	}
	x.seenOnPage = true
	req.notes, err = decodeNotes(again.Notes)
	return history{}, stateError(err)
}

// judgeAgain applies an output hook to a link that this chain has not judged on its page.
func (x *Exchange) judgeAgain(ctx context.Context, in *instance, earlier *note, known history) error {
	if known.passed {
		member, err := x.lookUp(ctx, memberKey(known.first, in))
		if err != nil {
			return err
		}
		if member.Seen {
			return earlier.replay(&x.Request)
		}
	}
	if known.refetched && earlier != nil && earlier.Dropped == "" {
		member, err := x.lookUp(ctx, memberKey(known.latest, in))
		if err != nil {
			return err
		}
		if member.Seen {
			earlier = nil // edits that the hook no longer makes
		}
	}
	return x.rehearse(in, earlier)
}
